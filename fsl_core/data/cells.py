"""Keep names as text when a csv file is opened in a spreadsheet."""

import re

_FORMULA = r"\s*[=+\-@'＝＋－＠].*"
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
# A plain whole number comes through as it is; 007, 1e5, 3/4 and MAR1 do not.
_NUMBER = r"(?!(0|[1-9]\d{0,10})$)[$€£(.]?\d[\d\s.,:/%()e+-]*([ap]m)?"
_DATE = rf"{_MONTH}[\s/-]*\d+|\d+[\s/-]*{_MONTH}[\s/\d-]*"
_ALTERED = re.compile(
    f"{_FORMULA}|{_NUMBER}|{_DATE}|true|false", re.IGNORECASE | re.DOTALL
)


def label_cell(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would run or rewrite."""
    return f"'{label}" if _ALTERED.fullmatch(label) else label


def label_from_cell(cell: str) -> str:
    """Undo `label_cell`."""
    return cell[1:] if label_cell(cell[1:]) == cell else cell


def path_cell(path: str) -> str:
    """Put "./" before a path that a spreadsheet would run.

    It still names the same file.
    """
    return f"./{path}" if re.fullmatch(_FORMULA, path, re.DOTALL) else path

"""Read the csv files that list labels, as spreadsheets really save them."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import FewShotError


def _positions(row: list[str], wanted: list[list[str]]) -> list[int]:
    """Return where each wanted column is in a header row, or nothing if one is missing."""
    cells = [cell.lower() for cell in row]
    found = [[cells.index(name) for name in names if name in cells] for names in wanted]
    return [places[0] for places in found] if all(found) else []


def read_columns(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and its text in `columns`.

    The header is the first row that names all the columns, in any order and letter case, with
    commas, semicolons or tabs between them. A column written "a|b" may have either name. Empty
    rows and repeats of the header are passed over.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FewShotError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    wanted = [column.lower().split("|") for column in columns]
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        header = next((row for row in rows if _positions(row, wanted)), None)
        if header is None:
            continue
        positions = _positions(header, wanted)
        for row in rows:
            if not any(row) or row == header:
                continue
            cells = [row[position] if position < len(row) else "" for position in positions]
            if not all(cells):
                empty = header[positions[cells.index("")]]
                raise FewShotError(
                    f"{path}, line {reader.line_num}: {empty!r} is empty. "
                    "Fill it in or delete the row."
                )
            if any(row[len(header) :]):
                raise FewShotError(
                    f"{path}, line {reader.line_num}: more cells than the header has. "
                    f"Put quotes around a value that contains {delimiter!r}."
                )
            yield reader.line_num, cells
        return
    names = ", ".join(column.partition("|")[0] for column in columns)
    raise FewShotError(f"{path} needs a header row with the columns {names}.")

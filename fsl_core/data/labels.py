"""Find a table's photo and label columns from what they hold, and read the labels."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ..errors import FewShotError
from .cells import label_from_cell
from .files import Classes, PhotoIndex, grouped, nfc
from .formats import IMAGE_SUFFIXES
from .splits import split_named
from .tables import LABEL_HEADINGS, PHOTO_HEADINGS, Table, plain

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_MISSING = ("nan", "#n/a", "<na>")
_RAVIS_NAME = re.compile(r"n\d{16}\.jpg")


class Unlabelled(FewShotError):
    """A table that names no photos, or gives them no labels."""


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. An empty name leaves the choice to us."""

    photo: str = ""
    label: str = ""


def _one_of(table: Table, positions: list[int], what: str) -> int:
    if len(positions) > 1:
        names = " or ".join(repr(table.header[at]) for at in positions)
        raise FewShotError(
            f"{table.path}: the {what}s could be in the column {names}. Name one with "
            f"--{what}-column, or give it the heading "
            f"{'path' if what == 'photo' else what!r}."
        )
    return positions[0]


def photo_column(table: Table, index: PhotoIndex, named: str = "") -> int:
    """Return the position of the column that names the most photos."""
    if named:
        return table.position(named)

    def merit(position: int) -> tuple[int, ...]:
        cells = set(table.column(position))
        heading = plain(table.header[position])
        with_suffix = sum(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells)
        # An unnamed column is a row number, which can look like a file's name.
        found = sum(map(index.knows, cells)) if heading else 0
        with_folder = sum("/" in cell or "\\" in cell for cell in cells)
        return (
            with_suffix,
            heading in PHOTO_HEADINGS and found > 0,
            found,
            with_folder * found,
        )

    merits = [merit(position) for position in range(len(table.header))]
    if not any(map(any, merits)):
        raise Unlabelled(
            f"{table.path} lists no images that are in its folder or below it."
        )
    best = [position for position, each in enumerate(merits) if each == max(merits)]
    return _one_of(table, best, "photo")


def _split_column(table: Table) -> int | None:
    for position, heading in enumerate(table.header):
        values = set(table.column(position))
        if plain(heading) not in LABEL_HEADINGS and all(map(split_named, values)):
            return position
    return None


def _could_be_labels(cells: list[str]) -> bool:
    """Labels vary and repeat, and most rows have one. Measurements have fractions."""
    fractions = any(re.fullmatch(r"[-+]?\d+[.,]\d*[1-9]\d*", cell) for cell in cells)
    return (
        1 < len(set(cells)) < len(cells)
        and 2 * cells.count("") < len(cells)
        and not fractions
    )


def _flag(cell: str) -> int | None:
    """Return a one-hot cell's 0 or 1, however it is written, or else None."""
    number = {"false": "0", "true": "1"}.get(cell.lower(), cell.replace(",", "."))
    with suppress(ValueError):
        if float(number) in (0, 1):
            return int(float(number))
    return None


def _mostly_flags(cells: list[str]) -> bool:
    # A few odd cells are then refused by their line, which says more than a refusal
    # of the table would.
    return 4 * [_flag(cell) for cell in cells].count(None) <= len(cells)


def _label_columns(table: Table, others: list[int]) -> list[int]:
    """Return the one column of labels, or the several of a one-hot table."""
    if not others:
        raise Unlabelled(f"{table.path} has no column of labels.")
    for heading in LABEL_HEADINGS:
        if named := [at for at in others if plain(table.header[at]) == heading]:
            return [_one_of(table, named, "label")]
    if len(others) == 1:
        return others
    flags = [at for at in others if _mostly_flags(table.column(at))]
    ones = [sum(_flag(row[at]) == 1 for at in flags) for row in table.rows.values()]
    likely = [at for at in others if _could_be_labels(table.column(at))]
    if len(flags) > 1 and 2 * ones.count(1) >= len(ones) and set(likely) <= set(flags):
        return flags
    # A class's number and its name say the same, and the name says it better.
    kinds = [len(set(table.column(at))) for at in likely]
    if likely and {
        len({tuple(row[at] for at in likely) for row in table.rows.values()})
    } == {*kinds}:
        likely = [
            at for at in likely if not all(map(_NUMBER.fullmatch, table.column(at)))
        ] or likely
    return [_one_of(table, likely or others, "label")]


def clean_label(table: Table, line: int, cell: str) -> str:
    """Return the class that a cell names."""
    if cell.lower() in _MISSING:
        raise table.error(
            line, f"{cell!r} marks a missing label. Fill it in or delete the row."
        )
    # A no-break or doubled space cannot be seen in a spreadsheet, and would split a
    # class.
    return " ".join(nfc(label_from_cell(cell)).split())


def _label(table: Table, line: int, positions: list[int], cells: list[str]) -> str:
    if len(positions) == 1:
        return clean_label(table, line, cells[0])
    for cell in (cell for cell in cells if _flag(cell) is None):
        raise table.error(line, f"{cell!r} should be 0 or 1. Mend or delete the row.")
    pairs = zip(positions, cells, strict=True)
    marked = [table.header[at] for at, cell in pairs if _flag(cell)]
    if len(marked) != 1:
        raise table.error(
            line,
            f"{len(marked)} classes are marked, and a photo needs one. Mend or delete "
            "the row.",
        )
    return clean_label(table, line, marked[0])


def _not_found(name: str) -> str:
    if _RAVIS_NAME.fullmatch(name):
        return (
            "was not found. Ravi and Larochelle's names exist only in a prepared "
            "copy of miniImageNet, not in ImageNet itself. Use such a copy, or "
            "remove this folder and fsl will download one."
        )
    return "was not found."


def listed_files(
    table: Table,
    rows: Iterable[tuple[int, str, str]],
    index: PhotoIndex,
    hint: str = "",
) -> Classes:
    """Match a table's (line, file name, class) rows with the files on disk."""
    labels: dict[str, str] = {}
    for line, name, label in rows:
        matches = index.find(name, hints=(hint, label))
        if len(matches) != 1:
            problem = (
                "matches several images: add its folder."
                if matches
                else _not_found(name)
            )
            raise table.error(line, f"the image {name!r} {problem}")
        if (earlier := labels.setdefault(matches[0], label)) != label:
            raise table.error(
                line, f"{name!r} is labelled both {earlier!r} and {label!r}. Keep one."
            )
    return grouped((label, file) for file, label in sorted(labels.items()))


def read_labels(
    table: Table, index: PhotoIndex, columns: Columns, hint: str = ""
) -> tuple[dict[str, Classes], str]:
    """Return a table's splits, or its classes under "all", with words that say where
    they were.

    `hint` is a folder to prefer when several hold a file of one name.
    """
    photo = photo_column(table, index, columns.photo)
    split = _split_column(table)
    others = [
        at for at, name in enumerate(table.header) if name and at not in (photo, split)
    ]
    labels = (
        [table.position(columns.label)]
        if columns.label
        else _label_columns(table, others)
    )
    if not any(cell for at in labels for cell in table.column(at)):
        empty = table.header[labels[0]]
        raise Unlabelled(
            f"{table.path}, line {min(table.rows)}: {empty!r} is empty in every row."
        )
    rows: dict[str, list[tuple[int, str, str]]] = {}
    for line, (name, *cells) in table.cells(photo, *labels).items():
        part = (
            "all"
            if split is None or [split] == labels
            else split_named(table.rows[line][split])
        )
        rows.setdefault(part, []).append(
            (line, name, _label(table, line, labels, cells))
        )
    where = (
        f"column {table.header[labels[0]]!r}" if len(labels) == 1 else "one-hot columns"
    )
    splits = {
        part: listed_files(table, listed, index, hint) for part, listed in rows.items()
    }
    return splits, f"the {where} of {table.path.name}"

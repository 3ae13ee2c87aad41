"""Read the csv files that list photos, as spreadsheets really save them."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import FewShotError
from .files import PhotoIndex
from .formats import IMAGE_SUFFIXES

TABLE_SUFFIXES = (".csv", ".tsv")
PHOTO_HEADINGS = ("path", "filename", "file", "image", "photo")
LABEL_HEADINGS = ("label", "class", "category")
Rows = dict[int, list[str]]


def plain(heading: str) -> str:
    """Return a heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


@dataclass(frozen=True)
class Table:
    """A csv file's header, and its rows by their line numbers.

    Short rows are filled up.
    """

    path: Path
    header: list[str]
    rows: Rows
    delimiter: str

    def error(self, line: int, problem: str) -> FewShotError:
        """Return an error that names the file and the line."""
        return FewShotError(f"{self.path}, line {line}: {problem}")

    def has(self, *headings: str) -> bool:
        """Return whether the table has all these columns."""
        return set(map(plain, headings)) <= set(map(plain, self.header))

    def position(self, heading: str) -> int:
        """Return where a column is."""
        if not self.has(heading):
            columns = ", ".join(self.header)
            raise FewShotError(
                f"{self.path} has no column {heading!r}, only: {columns}."
            )
        if heading in self.header:
            return self.header.index(heading)
        return list(map(plain, self.header)).index(plain(heading))

    def column(self, position: int) -> list[str]:
        """Return a column's cells."""
        return [row[position] for row in self.rows.values()]

    def cells(self, *positions: int) -> Rows:
        """Return each row's text in these columns, or fail if any is missing or out of
        place.
        """
        width = len(self.header)
        # A last column that holds a list, in every row alike, moves none of those
        # before it.
        listed = (
            len(set(map(len, self.rows.values()))) == 1 and max(positions) < width - 1
        )
        for line, row in self.rows.items():
            if any(row[width:]) and not listed:
                remedy = f"Put quotes around a value that contains {self.delimiter!r}."
                raise self.error(line, f"more cells than the header has. {remedy}")
            for heading in (self.header[at] for at in positions if not row[at]):
                raise self.error(
                    line, f"{heading!r} is empty. Fill it in or delete the row."
                )
        return {line: [row[at] for at in positions] for line, row in self.rows.items()}


def _parse(path: Path, text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.replace("\0", "").strip() for cell in row]):
                rows[line] = cells
            line = reader.line_num + 1
    except csv.Error:
        raise _unclosed_quote(path, line) from None
    return rows


def _unclosed_quote(path: Path, line: int) -> FewShotError:
    return FewShotError(
        f"{path}, line {line}: a quote is not closed, and swallows the rows after it. "
        "Close it or remove it."
    )


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _names_a_photo(row: list[str], index: PhotoIndex) -> bool:
    return any(
        cell.lower().endswith(IMAGE_SUFFIXES) or index.knows(cell)
        for cell in row
        if cell
    )


def _is_named_header(row: list[str]) -> bool:
    headings = set(map(plain, row))
    return bool(headings & {*PHOTO_HEADINGS} and headings & {*LABEL_HEADINGS})


def _delimiter(path: Path, text: str, index: PhotoIndex) -> str:
    """Return the delimiter that cuts a photo's name from the rest in most of the first
    rows.
    """
    start = "".join(text.splitlines(keepends=True)[:200])

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = [row for row in _parse(path, start, delimiter).values() if len(row) > 1]
        found = sum(any(map(index.knows, row)) for row in rows)
        return any(map(_is_named_header, rows)), found, len(rows)

    return max(",;\t", key=merit)


def _header_line(rows: Rows, index: PhotoIndex) -> int:
    """Return the header's line, or 0 if there is none.

    Titles and notes may come before it.
    """
    above = []
    for line, row in rows.items():
        if _is_named_header(row):
            return line
        if _names_a_photo(row, index):
            break
        above.append(line)
    fullest = max(above, key=lambda line: _filled(rows[line]), default=0)
    return (
        fullest
        if fullest and (_filled(rows[fullest]) > 1 or len(rows[fullest]) == 1)
        else 0
    )


def read_table(path: Path, index: PhotoIndex) -> Table:
    """Read a table of the photos in `index`, with commas, semicolons or tabs between
    its cells.

    Empty rows and repeats of the header are passed over. Without a header, the columns
    are called 1, 2 and so on.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FewShotError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'."
        ) from None
    delimiter = _delimiter(path, text, index)
    rows = _parse(path, text, delimiter)
    for line, row in rows.items():
        inner_lines = (inner for cell in row for inner in cell.splitlines()[1:])
        if any(
            delimiter in i and _names_a_photo(i.split(delimiter), index)
            for i in inner_lines
        ):
            raise _unclosed_quote(path, line)
    start = _header_line(rows, index)
    numbers = [str(n + 1) for n in range(len(next(iter(rows.values()), ())))]
    header = rows[start] if start else numbers
    body = {
        line: row + [""] * (len(header) - len(row))
        for line, row in rows.items()
        if line > start and row != header
    }
    return Table(path, header, body, delimiter)

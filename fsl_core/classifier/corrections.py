"""Read back a table of predictions in which a person has reviewed some rows."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ..data.archives import opened
from ..data.cells import label_from_cell
from ..data.files import PhotoIndex, image_files
from ..data.labels import clean_label
from ..data.tables import Table, plain
from ..errors import FewShotError
from ..imageset import digest

Row = dict[str, str]
_NOT_REVIEWED = ("", "no", "n", "0", "false")


def photo_id(file: str | Path) -> str:
    """Return a name for a file's content, which no spreadsheet takes for a number."""
    return f"id-{digest(Path(file).read_bytes()):012x}"


def named_rows(table: Table) -> Iterator[tuple[int, Row]]:
    """Yield each line's number, and its cells by their plain headings."""
    for line, cells in table.rows.items():
        if any(cells[len(table.header) :]):
            raise table.error(
                line, "more cells than the header has. Put quotes around the label."
            )
        yield line, dict(zip(map(plain, table.header), cells, strict=False))


def is_reviewed(row: Row) -> bool:
    """Return whether a person has changed a row's label, or marked the row."""
    changed = label_from_cell(row["label"]) != label_from_cell(
        row.get("guess", row["label"])
    )
    return changed or row.get("reviewed", "").lower() not in _NOT_REVIEWED


def guessed_classes(table: Table) -> set[str]:
    """Return the classes that the classifier behind a table knew, as far as the table
    shows.
    """
    rows = named_rows(table)
    return {label_from_cell(row["guess"]) for _, row in rows if row.get("guess")}


class _Finder:
    """Finds a row's photo where it was predicted or, if moved, below the table."""

    def __init__(self, table: Table, stack: ExitStack) -> None:
        self.table = table
        self.stack = stack
        self.home = table.path.parent
        self.roots: dict[str, Path] = {}
        self.index: PhotoIndex | None = None

    def _where_it_was(self, row: Row) -> Path | None:
        source = row.get("source")
        if not source or not (self.home / source).exists():
            return None
        if source not in self.roots:
            self.roots[source] = self.stack.enter_context(opened(self.home / source))
        return self.roots[source] / row["path"]

    def __call__(self, line: int, row: Row) -> str:
        wanted = row.get("photoid")
        file = self._where_it_was(row)
        if file and file.is_file() and wanted in (None, "", photo_id(file)):
            return str(file)
        self.index = self.index or PhotoIndex(image_files(self.home), self.home)
        if wanted:
            named = self.index.by_name.get(Path(row["path"]).name.lower(), [])
            files = [file for file in named if photo_id(file) == wanted][:1]
        else:
            files = self.index.find(row["path"])
        if len(files) != 1:
            problem = (
                "matches several images" if files else "was not found, or has changed"
            )
            remedy = "Save the table in the photos' folder, or delete the row."
            raise self.table.error(
                line, f"the image {row['path']!r} {problem}. {remedy}"
            )
        return files[0]


def reviewed_photos(table: Table, stack: ExitStack) -> dict[str, str]:
    """Return the label of each reviewed photo. `stack` keeps any zip unpacked."""
    find = _Finder(table, stack)
    labels = {
        find(line, row): clean_label(table, line, row["label"])
        for line, row in named_rows(table)
        if row["label"] and is_reviewed(row)
    }
    if not labels:
        how = (
            "Correct a wrong label, or put an x under 'reviewed' to confirm a right "
            "one."
            if table.has("guess")
            else "Add a column 'reviewed', with an x in each row that you have checked."
        )
        raise FewShotError(
            f"{table.path} holds predictions, and none shows as reviewed. {how}"
        )
    return labels

"""Gather labelled photos from folders, zips, tables and reviewed predictions."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..data.archives import opened
from ..data.files import Classes, PhotoIndex
from ..data.labels import Columns
from ..data.layouts import ANY_COLUMNS, Layout, holds_predictions, read_layout
from ..data.tables import TABLE_SUFFIXES, Table, read_table
from ..errors import FewShotError
from .corrections import guessed_classes, reviewed_photos

Log = Callable[[str], None]


def predictions_in(source: Path) -> Table | None:
    """Return a file's table, if it is one of predictions."""
    if source.suffix.lower() not in TABLE_SUFFIXES or not source.is_file():
        return None
    table = read_table(source, PhotoIndex([], source.parent))
    return table if holds_predictions(table) else None


def _place(file: str) -> Path:
    """Return one name for a file, however it was reached.

    Two links to it stay two photos.
    """
    return Path(file).parent.resolve() / Path(file).name


def _to_learn_from(source: Path, layout: Layout, log: Log) -> Classes:
    """A data set's val and test photos are for checking a classifier, so none is
    fitted.
    """
    log(f"{source}: {layout}")
    if "all" in layout.splits:
        return layout.splits["all"]
    if "train" not in layout.splits:
        raise FewShotError(
            f"{source} has no labelled training photos, only "
            f"{' and '.join(layout.splits)}. To learn from those all the same, pass "
            "their own folder or table."
        )
    if len(layout.splits) > 1:
        log(
            "Only the train split is fitted. To add another, pass its folder or "
            "table too."
        )
    return layout.splits["train"]


def _require_every_class(table: Table, known: set[str]) -> None:
    if missing := sorted(guessed_classes(table) - known):
        raise FewShotError(
            f"{table.path} has no reviewed photo of {missing[0]!r}, so that class "
            "would be lost. Pass the earlier classifier or its photos too: fsl fit "
            f"my.fsl {table.path.name}"
        )


@contextmanager
def labelled_photos(
    *sources: str | Path,
    columns: Columns = ANY_COLUMNS,
    known_classes: Iterable[str] = (),
    log: Log = lambda message: None,
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the photos' paths and their labels.

    A zip's paths last until the block ends. A table that `predict_folder` wrote gives
    only its reviewed rows, whose labels win over any other source's. `known_classes`
    are those that an earlier classifier will bring.
    """
    paths = [Path(source).expanduser() for source in sources]
    tables = {path: table for path in paths if (table := predictions_in(path))}
    labels: dict[Path, tuple[str, str]] = {}
    with ExitStack() as stack:
        for path in (path for path in paths if path not in tables):
            is_table = path.suffix.lower() in TABLE_SUFFIXES and path.is_file()
            layout = read_layout(
                path if is_table else stack.enter_context(opened(path)), columns
            )
            for label, files in _to_learn_from(path, layout, log).items():
                labels |= {_place(file): (file, label) for file in files}
        for path, table in tables.items():
            reviewed = reviewed_photos(table, stack)
            log(f"{path}: {len(reviewed)} of its {len(table.rows)} rows were reviewed.")
            labels |= {_place(file): (file, label) for file, label in reviewed.items()}
        known = {*known_classes, *(label for _, label in labels.values())}
        for table in tables.values():
            _require_every_class(table, known)
        yield (
            [file for file, _ in labels.values()],
            [label for _, label in labels.values()],
        )

"""Find a user's labelled photos: class folders, a zip of them, or a csv of labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..data.archives import opened
from ..data.layouts import Classes, any_classes, image_files, listed_files, subfolders
from ..data.tables import read_columns
from ..errors import FewShotError
from .cells import label_from_cell

COLUMNS = ("path|filename|file name|file|image|photo", "label|class|category")


def _from_table(table: Path) -> Classes:
    rows = [(n, name, label_from_cell(label)) for n, (name, label) in read_columns(table, COLUMNS)]
    as_written = {str(table.parent / name.replace("\\", "/")) for _, name, _ in rows}
    whole = all(Path(file).is_file() for file in as_written)
    return listed_files(table, rows, sorted(as_written) if whole else image_files(table.parent))


def _from_folders(root: Path) -> Classes:
    classes = any_classes(root)
    labelled = {file for files in classes.values() for file in files}
    tables = any(root.glob("*.[cC][sS][vV]")) and (root / "images").is_dir()
    if not tables and (loose := [file for file in image_files(root) if file not in labelled]):
        raise FewShotError(f"{loose[0]} is in no class folder. Move it into one, or elsewhere.")
    for folder in subfolders(root):
        if not image_files(folder):
            raise FewShotError(f"The class folder {folder} has no images. Fill it or remove it.")
    return classes


@contextmanager
def labelled_photos(source: str | Path) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the photos' paths and their labels. A zip's paths last until the block ends."""
    source = Path(source).expanduser()
    is_table = source.suffix.lower() in (".csv", ".tsv")
    with opened(source.parent if is_table else source) as root:
        classes = _from_table(source) if is_table else _from_folders(root)
        pairs = [(file, label) for label, files in classes.items() for file in files]
        yield [file for file, _ in pairs], [label for _, label in pairs]

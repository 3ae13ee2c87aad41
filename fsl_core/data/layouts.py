"""Decide which photo belongs to which class and split. Every command goes by this."""

import re
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from ..errors import FewShotError
from .files import Classes, PhotoIndex, grouped, image_files, nfc, photos_in, subfolders
from .labels import Columns, Unlabelled, read_labels
from .split_lists import find_lists, read_lists
from .splits import SPLITS, split_named
from .tables import TABLE_SUFFIXES, Table, read_table

Contents = dict[Path, list[str]]
ANY_COLUMNS = Columns()


@dataclass(frozen=True)
class Layout:
    """The classes of each split, or all of them under "all".

    `source` says what gave the labels.
    """

    splits: dict[str, Classes]
    source: str
    unlabelled: int = 0

    @property
    def pooled(self) -> Classes:
        """The classes of all splits together."""
        parts = self.splits.values()
        return grouped(
            (name, f) for part in parts for name, files in part.items() for f in files
        )

    def __str__(self) -> str:
        counts = [
            f"{sum(map(len, classes.values())):,} photos of {len(classes)} classes"
            + ("" if split == "all" else f" in {split}")
            for split in (*SPLITS, "all")
            if (classes := self.splits.get(split))
        ]
        left = (
            f" {self.unlabelled:,} other photos have no label."
            if self.unlabelled
            else ""
        )
        return f"Found {', '.join(counts)}, labelled by {self.source}.{left}"


def holds_predictions(table: Table) -> bool:
    """Return whether `fsl predict` wrote a table, whose labels are only guesses."""
    ours = table.has("guess") or table.has("probability", "status")
    return ours and table.has("path", "label")


def read_layout(source: Path, columns: Columns = ANY_COLUMNS) -> Layout:
    """Read a folder, or a csv of labels.

    Fail if it could be read in more than one way.
    """
    if not source.is_dir():
        index = PhotoIndex(image_files(source.parent), source.parent)
        table = read_table(source, index)
        if holds_predictions(table):
            raise FewShotError(
                f"{source} holds predictions, which only `fsl fit` can learn from."
            )
        return Layout(*read_labels(table, index, columns))
    contents = {folder: image_files(folder) for folder in subfolders(source)}
    loose = photos_in(source)
    layout = _read_folder(source, contents, loose, columns)
    photos = len(loose) + sum(map(len, contents.values()))
    return replace(
        layout, unlabelled=max(0, photos - sum(map(len, layout.pooled.values())))
    )


def _read_folder(
    root: Path, contents: Contents, loose: list[str], columns: Columns
) -> Layout:
    filled = {folder: files for folder, files in contents.items() if files}
    if not (filled or loose):
        raise _no_classes(root)
    lists = find_lists(root)
    if _are_splits(list(filled)):
        # Lists beside split folders matter only if the folders do not name the classes.
        inner = _split_folders(filled, columns)
        if inner and ("train" in inner.splits or not (lists or _tables(root))):
            return inner
    if lists:
        return Layout(*read_lists(lists, root, columns))
    if from_table := _label_table(root, filled, loose, columns):
        return from_table
    if _are_splits(list(filled)):
        raise FewShotError(
            f"{min(filled)} is named like a split, but nothing says which class its "
            "photos have. Put them in class folders, or add a csv of labels. If it "
            "is a class, rename it."
        )
    if len(filled) == 1 and (subfolders(only := next(iter(filled))) or _tables(only)):
        return read_layout(only, columns)  # It only wraps the data.
    return _class_folders(root, contents, loose)


def _no_classes(root: Path) -> Unlabelled:
    return Unlabelled(
        f"{root} has no class folders with images. Expected <class>/<image> inside it, "
        "or a csv of the photos' labels."
    )


def _holds_folders(folder: Path) -> bool:
    return not photos_in(folder) and bool(subfolders(folder))


def _are_splits(folders: list[Path]) -> bool:
    """A class may be called "train", but then it holds photos, and has no "test" beside
    it.
    """
    named = [folder for folder in folders if split_named(folder.name)]
    kinds = {split_named(folder.name) for folder in named}
    if not named or 2 * len(named) < len(folders):
        return len(kinds) > 1 and all(map(_holds_folders, named))
    return len(kinds) > 1 or len(folders) == 1 or all(map(_holds_folders, named))


def _split_folders(filled: Contents, columns: Columns) -> Layout | None:
    pairs: dict[str, list[tuple[str, str]]] = {}
    names = []
    for folder in (folder for folder in filled if split_named(folder.name)):
        try:
            classes = read_layout(folder, columns).pooled
        except Unlabelled:
            continue
        if list(classes) != ["images"]:
            found = pairs.setdefault(split_named(folder.name), [])
            found += [(name, file) for name, files in classes.items() for file in files]
            names.append(f"{folder.name}/")
    splits = {split: grouped(found) for split, found in pairs.items()}
    return Layout(splits, f"what is in {' and '.join(names)}") if splits else None


def _tables(folder: Path) -> list[Path]:
    tables = (
        path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES
    )
    # A competition's sample submission has made-up labels.
    return sorted(
        t for t in tables if t.name[0] != "." and "submission" not in t.name.lower()
    )


def _are_parts(folders: list[Path]) -> bool:
    """Return whether folders are named like an archive's parts, which differ only by a
    number.
    """
    return len({re.sub(r"\d+", "", folder.name) for folder in folders}) <= 1


def _agrees(classes: Classes, filled: Contents) -> bool:
    """Return whether a table groups its photos as the folders do."""
    home = {Path(file): folder for folder, files in filled.items() for file in files}
    pairs = {
        (name, home.get(Path(file)))
        for name, files in classes.items()
        for file in files
    }
    return len(pairs) == len(classes) == len({folder for _, folder in pairs})


def _label_table(
    root: Path, filled: Contents, loose: list[str], columns: Columns
) -> Layout | None:
    """Return the labels of a table in `root`, or None if the folders give them."""
    if not (paths := _tables(root)):
        return None
    index = PhotoIndex(
        [*loose, *(file for files in filled.values() for file in files)], root
    )
    folders = list(filled)
    wrapper = len(folders) == 1 and _holds_folders(folders[0])
    could_be_classes = wrapper or (len(folders) > 1 and not _are_splits(folders))
    numbered = _are_parts(folders) and not wrapper
    found = {}
    for path in paths:
        try:
            table = read_table(path, index)
            if not holds_predictions(table):
                found[path] = Layout(*read_labels(table, index, columns))
        except Unlabelled:
            continue
        except FewShotError:
            # Beside what are plainly class folders, a table may hold anything.
            if numbered or not could_be_classes or columns != ANY_COLUMNS:
                raise
    if len(found) > 1:
        raise FewShotError(
            f"{' and '.join(map(str, found))} each give labels. Pass one of them."
        )
    for path, layout in found.items():
        if wrapper or not could_be_classes or columns != ANY_COLUMNS:
            return layout
        if _agrees(layout.pooled, filled):
            return None if "all" in layout.splits else layout
        if numbered and not any(
            re.match(r"\d|class", f.name, re.IGNORECASE) for f in folders
        ):
            return layout
        raise FewShotError(
            f"{path} labels the photos otherwise than the folders beside it do. To "
            "use its labels, pass that file. To use the folders, move it away."
        )
    return None


def _class_folders(root: Path, contents: Contents, loose: list[str]) -> Layout:
    if not any(contents.values()):
        raise _no_classes(root)
    if loose:
        raise FewShotError(
            f"{loose[0]} is in no class folder. Move it into one, or elsewhere."
        )
    for folder in (folder for folder, files in contents.items() if not files):
        raise FewShotError(
            f"The class folder {folder} has no images. Fill it or remove it."
        )
    if all(map(_holds_folders, contents)):
        inner = [path for folder in contents for path in subfolders(folder)]
        names = {path.name for path in inner}
        if len(names) > 1 and all(map(split_named, names)):
            return _splits_inside_classes(inner)
        if len(contents) < len(names) <= len(inner) * 2 / 3:
            raise FewShotError(
                f"The folders in {root} hold subfolders of the same names, so either "
                f"could be the classes. Pass one of them, such as {min(contents)}, or "
                "gather each class's photos in one folder."
            )
    classes = grouped(
        (nfc(folder.name), f) for folder, files in contents.items() for f in files
    )
    return Layout({"all": classes}, "their folders")


def _splits_inside_classes(folders: list[Path]) -> Layout:
    """Read `<class>/<split>/<image>`."""

    def pairs(split: str) -> list[tuple[str, str]]:
        chosen = (folder for folder in folders if split_named(folder.name) == split)
        return [(nfc(f.parent.name), file) for f in chosen for file in image_files(f)]

    splits = {split: grouped(found) for split in SPLITS if (found := pairs(split))}
    return Layout(splits, "their folders")


def require_disjoint(root: Path, splits: dict[str, Classes]) -> None:
    """Refuse splits that share a class: a test on a class seen in training is not
    few-shot.
    """
    for first, second in combinations(sorted(splits), 2):
        if shared := sorted(splits[first].keys() & splits[second].keys()):
            raise FewShotError(
                f"{root}: the class {shared[0]!r} is in both {first} and {second} "
                f"({len(shared)} such classes). Few-shot splits share no class: keep "
                "each class in one split, or pass one folder of class folders and "
                "fsl will split it."
            )


def any_classes(root: Path) -> Classes:
    """Read any layout and pool its splits."""
    return read_layout(root).pooled

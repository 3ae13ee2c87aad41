"""Find out which file belongs to which class, without opening any image."""

import os
import unicodedata
from collections.abc import Iterable
from itertools import combinations, takewhile
from pathlib import Path

from ..errors import FewShotError
from .reader import IMAGE_SUFFIXES
from .tables import read_columns

Classes = dict[str, list[str]]
SPLITS = ("train", "val", "test")
SPLIT_NAMES = {"valid": "val", "validation": "val"} | {split: split for split in SPLITS}


def is_clutter(name: str) -> bool:
    """Return whether a file or folder is one that systems leave behind."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def subfolders(folder: Path) -> list[Path]:
    """Return the folders directly inside `folder`, less those that systems leave behind."""
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_clutter(path.name))


def image_files(folder: Path) -> list[str]:
    """Return the image files at any depth below `folder`."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not is_clutter(name)]
        found += [
            f"{parent}{os.sep}{name}"
            for name in names
            if name.lower().endswith(IMAGE_SUFFIXES) and not is_clutter(name)
        ]
    return sorted(found)


def grouped(pairs: Iterable[tuple[str, str]]) -> Classes:
    """Collect (class, file) pairs into classes, sorted by name."""
    classes: Classes = {}
    for name, file in pairs:
        classes.setdefault(name, []).append(file)
    return dict(sorted(classes.items()))


def _nfc(text: str) -> str:
    """macOS stores an accent apart from its letter; other systems and spreadsheets do not."""
    return unicodedata.normalize("NFC", text)


def class_folders(root: Path) -> Classes:
    """Read `root/<class>/**/<image>`."""
    classes = grouped((_nfc(sub.name), f) for sub in subfolders(root) for f in image_files(sub))
    if not classes:
        raise FewShotError(
            f"{root} has no class folders with images. Expected <class>/<image> inside it, "
            "or train.csv, val.csv and test.csv beside images/."
        )
    return classes


def _steps(path: str) -> list[str]:
    """Return a path's names, last first."""
    parts = _nfc(path).replace("\\", "/").split("/")
    return [part for part in reversed(parts) if part not in ("", ".")] or [""]


def _closest(name: str, files: list[str], folders: set[str]) -> list[str]:
    """Return the files whose paths end most like `name`. Letter case only breaks ties."""
    wanted = _steps(name)
    lowered = [step.lower() for step in wanted]

    def likeness(file: str) -> tuple[int, int]:
        steps = _steps(file)
        same = (a == b.lower() for a, b in zip(lowered[1:], steps[1:], strict=False))
        return len(list(takewhile(bool, same))), sum(map(str.__eq__, wanted, steps))

    best = max(map(likeness, files), default=(0, 0))
    # "cats/1.jpg" must not stand for dogs/1.jpg just because the cats' one is missing.
    if not best[0] and folders.intersection(lowered[1:2]):
        return []
    return [file for file in files if likeness(file) == best]


def listed_files(table: Path, rows: Iterable[tuple[int, str, str]], files: list[str]) -> Classes:
    """Match a table's (line, file name, class) rows with the files on disk.

    A name may carry folders in front, with either kind of slash and even from another machine,
    and may lack its extension.
    """
    names = ((_nfc(key).lower(), f) for f in files for key in {Path(f).name, Path(f).stem})
    known, labels = grouped(names), dict[str, str]()
    # The table's own folder is in every path, so it says nothing about which file is meant.
    parents = {Path(file).parent for file in files} - {table.parent}
    folders = {_nfc(parent.name).lower() for parent in parents}
    for line, name, label in rows:
        # A no-break or doubled space cannot be seen in a spreadsheet, and would split a class.
        label, matches = " ".join(_nfc(label).split()), known.get(_steps(name)[0].lower(), [])
        beside = _steps(str(table.parent / name))
        matches = [m for m in matches if _steps(m) == beside] or _closest(name, matches, folders)
        if len(matches) != 1:
            problem = "matches several images: add its folder" if matches else "was not found"
            raise FewShotError(f"{table}, line {line}: the image {name!r} {problem}.")
        if labels.setdefault(matches[0], label) != label:
            raise FewShotError(
                f"{table}, line {line}: {name!r} is labelled both {labels[matches[0]]!r} and "
                f"{label!r}. Keep one."
            )
    if not labels:
        raise FewShotError(f"{table} lists no images.")
    return grouped((label, file) for file, label in sorted(labels.items()))


def _split_table(table: Path, files: list[str]) -> Classes:
    rows = read_columns(table, ("filename", "label"))
    return listed_files(table, ((line, name, label) for line, (name, label) in rows), files)


def read_layout(root: Path) -> dict[str, Classes]:
    """Return a folder's own splits, or all its classes under the key "all"."""
    tables = {
        SPLIT_NAMES[path.stem.lower()]: path
        for path in root.iterdir()
        if path.suffix.lower() == ".csv" and path.stem.lower() in SPLIT_NAMES
    }
    inner = subfolders(root)
    folders = {
        SPLIT_NAMES[sub.name.lower()]: sub for sub in inner if sub.name.lower() in SPLIT_NAMES
    }
    if tables and (root / "images").is_dir():
        files = image_files(root / "images")
        return {split: _split_table(table, files) for split, table in tables.items()}
    # A class may be called "train", but then it holds images and no class folders.
    if folders and all(subfolders(folder) for folder in folders.values()):
        return {split: class_folders(folder) for split, folder in folders.items()}
    if len(inner) == 1 and subfolders(inner[0]):
        return read_layout(inner[0])
    return {"all": class_folders(root)}


def merged(splits: dict[str, Classes]) -> Classes:
    """Pool the classes of all splits."""
    return grouped(
        (name, file) for part in splits.values() for name, files in part.items() for file in files
    )


def require_disjoint(root: Path, splits: dict[str, Classes]) -> None:
    """Refuse splits that share a class: a test on a class seen in training is not few-shot."""
    for first, second in combinations(sorted(splits), 2):
        if shared := sorted(splits[first].keys() & splits[second].keys()):
            raise FewShotError(
                f"{root}: the class {shared[0]!r} is in both {first} and {second} "
                f"({len(shared)} such classes). Few-shot splits share no class: keep each class "
                "in one split, or pass one folder of class folders and fsl will split it."
            )


def any_classes(root: Path) -> Classes:
    """Read any layout and pool its splits."""
    return merged(read_layout(root))

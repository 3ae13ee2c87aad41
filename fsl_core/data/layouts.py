"""Find out which file belongs to which class, without opening any image."""

import os
import unicodedata
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from ..errors import FewShotError
from .reader import IMAGE_SUFFIXES
from .tables import read_columns

Classes = dict[str, list[str]]
SPLITS = ("train", "val", "test")
SPLIT_NAMES = {"valid": "val", "validation": "val"} | {split: split for split in SPLITS}
CHESTX_FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration"),
    *("Mass", "Nodule", "Pneumothorax"),
)
ISIC_DIAGNOSES = ("MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC")


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def subfolders(folder: Path) -> list[Path]:
    """Return the folders directly inside `folder`, less those that systems leave behind."""
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_clutter(path.name))


def image_files(folder: Path) -> list[str]:
    """Return the image files at any depth below `folder`."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not _is_clutter(name)]
        found += [
            f"{parent}{os.sep}{name}"
            for name in names
            if name.lower().endswith(IMAGE_SUFFIXES) and not _is_clutter(name)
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


def listed_files(table: Path, rows: Iterable[tuple[int, str, str]], files: list[str]) -> Classes:
    """Match a table's (line, file name, class) rows with the files on disk.

    A name may carry folders in front, with either kind of slash, and may lack its extension.
    """
    known = grouped(
        (_nfc(key), file) for file in files for key in {Path(file).name, Path(file).stem}
    )
    labels: dict[str, str] = {}
    for line, name, label in rows:
        tail, label = _nfc("/" + name.replace("\\", "/").removeprefix("./")), _nfc(label)
        matches = known.get(tail.rpartition("/")[2], [])
        if len(matches) > 1:
            matches = [m for m in matches if _nfc(Path(m).as_posix()).endswith(tail)] or matches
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


def omniglot_characters(root: Path) -> Classes:
    """Read `**/<alphabet>/<character>/<image>`, naming each class by both folders."""
    return grouped(("/".join(file.split(os.sep)[-3:-1]), file) for file in image_files(root))  # noqa: PTH206


def isic_lesions(root: Path) -> Classes:
    """Read the challenge's one-hot ground truth, or class folders if it is absent."""
    table = next(iter(sorted(root.rglob("[!.]*Training_GroundTruth.csv"))), None)
    if table is None:
        return any_classes(root)
    rows = []
    for line, (image, *flags) in read_columns(table, ("image", *ISIC_DIAGNOSES)):
        values = [flag.replace(",", ".").removesuffix(".0") for flag in flags]
        if sorted(values) != ["0"] * 6 + ["1"]:
            raise FewShotError(f"{table}, line {line}: expected one 1.0 and six 0.0, not {flags}.")
        rows.append((line, image, ISIC_DIAGNOSES[values.index("1")]))
    return listed_files(table, rows, image_files(root))


def chestx_findings(root: Path) -> Classes:
    """Read the X-rays whose only finding is one of the benchmark's seven."""
    table = next(iter(sorted(root.rglob("Data_Entry_2017*.csv"))), None)
    if table is None:
        return any_classes(root)
    findings = {finding.lower(): finding for finding in CHESTX_FINDINGS}
    rows = [
        (line, image, findings[label.lower()])
        for line, (image, label) in read_columns(table, ("Image Index", "Finding Labels"))
        if label.lower() in findings
    ]
    return listed_files(table, rows, image_files(root))

"""Follow the files in which a data set lists its own train, val and test splits."""

import json
from pathlib import Path

from ..errors import FewShotError
from .files import Classes, PhotoIndex, grouped, image_files, nfc, subfolders
from .labels import Columns, Unlabelled, read_labels
from .splits import split_named
from .tables import TABLE_SUFFIXES, read_table

_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".txt")


def _lists_in(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES)
    return sorted(
        path for path in files if split_named(path.stem) and path.name[0] != "."
    )


def find_lists(root: Path) -> list[Path]:
    """Return the split files in `root` or, failing that, in a folder such as split/."""
    homes = [
        f
        for f in subfolders(root)
        if f.name.lower() in ("split", "splits", "filelists")
    ]
    homes += [inner for home in homes for inner in subfolders(home)]
    found = [lists for home in homes if (lists := _lists_in(home))]
    if own := _lists_in(root):
        return own
    if len(found) > 1:
        places = " and ".join(str(lists[0].parent) for lists in found)
        raise FewShotError(
            f"{places} hold different splits. Copy one's files into {root}."
        )
    return found[0] if found else []


def _class_names(path: Path) -> list[str]:
    """Read a text file with a class on each line, or easyfsl's JSON."""
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".json":
            return [Path(folder).name for folder in json.loads(text)["class_roots"]]
    except (ValueError, KeyError, TypeError):
        return []
    return [line.strip() for line in text.splitlines() if line.strip()]


def _listed_classes(path: Path, root: Path, files: list[str]) -> Classes:
    by_folder = grouped((nfc(Path(file).parent.name), file) for file in files)
    names = sorted(map(nfc, _class_names(path)))
    if names and all(name in by_folder for name in names):
        return {name: by_folder[name] for name in names}
    homes = {Path(file).parents[1] for file in files} - {root, root.parent}
    remedy = f"pass {homes.pop()}" if len(homes) == 1 else "move them away"
    raise FewShotError(
        f"{path} seems to define a split, but it is neither a list of class folders "
        "that exist nor a csv of photos and labels. To have fsl split the classes "
        f"instead, {remedy}."
    )


def read_lists(
    lists: list[Path], root: Path, columns: Columns
) -> tuple[dict[str, Classes], str]:
    """Return the splits that these files define, and words that say so."""
    files = image_files(root)
    index = PhotoIndex(files, root)
    folders = {split_named(folder.name): folder.name for folder in subfolders(root)}
    splits: dict[str, Classes] = {}
    unlabelled = []
    # Where a split comes both as a table and in another form, the table says more.
    for path in sorted(
        lists, key=lambda path: path.suffix.lower() not in TABLE_SUFFIXES
    ):
        split = split_named(path.stem)
        if split in splits:
            continue
        if path.suffix.lower() not in TABLE_SUFFIXES:
            splits[split] = _listed_classes(path, root, files)
            continue
        try:
            parts, _ = read_labels(
                read_table(path, index), index, columns, folders.get(split, "")
            )
            splits |= {
                split if part == "all" else part: found for part, found in parts.items()
            }
        except Unlabelled:
            # A competition's test photos have no labels.
            if split != "test" or len(lists) == 1:
                raise
            unlabelled.append(path)
    return splits, " and ".join(path.name for path in lists if path not in unlabelled)

"""From a data set's name or path to its decoded splits."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..errors import FewShotError
from ..imageset import ImageSet
from ..limits import MAX_IMAGE_SIZE, require_within
from ..system.storage import data_dir
from . import kept
from .archives import unpacked
from .benchmarks import BENCHMARKS
from .builtin import BUILT_IN, load_built_in
from .cache import decode
from .downloads import Fetcher, install
from .files import Classes
from .formats import open_image
from .layouts import read_layout, require_disjoint
from .splits import SPLITS, SplitRule, alternating
from .tables import TABLE_SUFFIXES

DATA_SETS = (*BUILT_IN, *BENCHMARKS)
_SMALL_SIZES = {"glyphs": 28, "digits": 28, "omniglot": 28, "cifar-fs": 32}


def usual_size(data: str | Path) -> int:
    """Return the side in pixels at which published work uses a data set."""
    return _SMALL_SIZES.get(str(data), 84)


def public_name(data: str | Path) -> str:
    """Return what a record calls the data: never a path, and no benchmark's name for a
    folder.
    """
    if data in DATA_SETS:
        return str(data)
    name = Path(data).expanduser().resolve().name
    return f"{name}-folder" if name.lower() in DATA_SETS else name


def load(
    data: str | Path,
    split: str,
    size: int | None = None,
    deadline: float = math.inf,
    keep_twins: bool = False,
) -> ImageSet:
    """Return one split of a named data set or of a folder, at `size` x `size` pixels.

    `split` is "train", "val", "test" or "unseen". The last is the test split where the
    data has one of its own, and every class of a plain folder of class folders. At
    `deadline`, a `time.monotonic` value, decoding is saved and `OutOfTime` is raised.
    Files of one class with the same pixels count once, except in a benchmark or with
    `keep_twins`.
    """
    size = size or usual_size(data)
    require_within("image size", size, 1, MAX_IMAGE_SIZE)
    if data not in DATA_SETS:
        root = _find_folder(data)
        classes = _folder_split(root, split)
        part = "all" if split == "unseen" else split
        return decode(
            public_name(data), part, root, classes, size, keep_twins, deadline
        )
    name = str(data)
    split = "test" if split == "unseen" else split
    if name in BUILT_IN:
        _require_split(name, split, BUILT_IN[name].splits)
        return load_built_in(name, split, size)
    images = _load_benchmark(name, split, size, deadline)
    return _with_turns(images) if name == "omniglot" else images


def describe_layout(data: str | Path) -> str:
    """Return what was found in a user's folder, zip or table.

    A named data set gives "".
    """
    return "" if data in DATA_SETS else f"{data}: {read_layout(_find_folder(data))}"


def megabytes_to_fetch(data: str | Path, splits: Iterable[str], size: int) -> int:
    """Return about how much `load` would download, or fail if the data must come by
    hand.
    """
    if data not in DATA_SETS:
        _find_folder(data)
        return 0
    name = str(data)
    if name in BUILT_IN or _benchmark_folder(name).is_dir():
        return 0
    if all(kept.is_kept(name, split, size) for split in splits):
        return 0
    _fetcher(name)
    return BENCHMARKS[name].download_megabytes


def _benchmark_folder(name: str) -> Path:
    return data_dir().resolve() / BENCHMARKS[name].folder


def _fetcher(name: str) -> Fetcher:
    benchmark = BENCHMARKS[name]
    if benchmark.fetch is None:
        root = _benchmark_folder(name)
        raise FewShotError(
            f"{name} has no direct download. Fill {root}: {benchmark.by_hand}"
        )
    return benchmark.fetch


def _require_split(name: str, split: str, present: tuple[str, ...]) -> None:
    if split not in present:
        raise FewShotError(
            f"{name} has no {split} classes, only {', '.join(present)}. Training "
            f"needs train, val and test classes; to only test on {name}, use `fsl "
            "evaluate DIR --data ...`."
        )


def _apply(rule: SplitRule, classes: Classes) -> dict[str, Classes]:
    splits: dict[str, Classes] = {}
    for position, (name, files) in enumerate(classes.items()):
        splits.setdefault(rule(position, name), {})[name] = files
    return splits


def _find_folder(data: str | Path) -> Path:
    for root in (Path(data).expanduser(), data_dir() / data):
        if root.is_dir() or (root.is_file() and root.suffix.lower() in TABLE_SUFFIXES):
            return root.resolve()
        if root.is_file():
            return unpacked(root.resolve())
    raise FewShotError(
        f"There is no folder {str(data)!r}, here or under {data_dir()}. Give --data "
        "the path of a folder or zip of class folders, or one of: "
        f"{', '.join(DATA_SETS)}."
    )


def _folder_split(root: Path, split: str) -> Classes:
    splits = read_layout(root).splits
    require_disjoint(root, splits)
    if "all" in splits:
        if split == "unseen":
            return splits["all"]
        if len(splits["all"]) < 8:
            raise FewShotError(
                f"{root} has {len(splits['all'])} classes "
                f"({', '.join(splits['all'])}). Half train and a quarter each "
                "validate and test, so 5-way tasks need 20 classes, and 2-way tasks "
                "8."
            )
        splits = _apply(alternating, splits["all"])
    split = "test" if split == "unseen" else split
    _require_split(str(root), split, tuple(splits))
    return splits[split]


def _load_benchmark(name: str, split: str, size: int, deadline: float) -> ImageSet:
    benchmark = BENCHMARKS[name]
    expected = {s: n for s, n in zip(SPLITS, benchmark.class_counts, strict=True) if n}
    _require_split(name, split, tuple(expected))
    root = _benchmark_folder(name)
    if not root.is_dir():
        if saved := kept.restore(name, split, size):
            return saved
        install(_fetcher(name), root, benchmark.by_hand)

    if benchmark.rule is None:
        splits = read_layout(root).splits
        require_disjoint(root, splits)
    else:
        classes = benchmark.read(root)
        classes.pop(benchmark.left_out, None)
        splits = _apply(benchmark.rule, classes)
    found = {part: len(splits[part]) for part in (*SPLITS, "all") if part in splits}
    if found != expected:
        raise FewShotError(
            f"{root} holds {found} classes, but {name} has {expected}. To use it as "
            "it is, pass its path as --data. For the whole set, fill it with: "
            f"{benchmark.by_hand}"
        )
    count = sum(len(files) for classes in splits.values() for files in classes.values())
    complete = count >= benchmark.image_count
    title = name if complete else f"{name}-subset"
    images = decode(
        title, split, root, splits[split], size, keep_twins=True, deadline=deadline
    )
    images = replace(
        images, complete=complete, enlarged=_typical_side(splits[split]) < size
    )
    kept.keep(name, images)
    return images


def _typical_side(classes: Classes) -> float:
    """Return the median longer side, in pixels, of one file from each of up to 25
    classes.
    """
    sides = []
    for files in list(classes.values())[:25]:
        with open_image(files[0]) as image:
            sides.append(max(image.size))
    return float(np.median(sides))


def _with_turns(data: ImageSet) -> ImageSet:
    """Omniglot's convention: white ink on black, and each quarter turn is a class of
    its own.
    """
    ink = 255 - data.images
    return replace(
        data,
        images=torch.cat([ink.rot90(turns, (1, 2)) for turns in range(4)]).contiguous(),
        class_names=tuple(
            f"{name}/{90 * turns}" for turns in range(4) for name in data.class_names
        ),
        class_sizes=np.tile(data.class_sizes, 4),
        digests=np.concatenate([data.digests ^ turns for turns in range(4)]),
    )

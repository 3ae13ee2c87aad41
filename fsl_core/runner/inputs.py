"""The images of a run, with no class in its test that it has trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import DATA_SETS, load
from ..data.sources import describe_layout
from ..data.splits import SPLITS
from ..errors import FewShotError
from ..imageset import ImageSet
from ..recipes import Recipe
from . import seen, warm_start
from .records import Record, as_trained, without_classes

Log = Callable[[str], None]


@dataclass(frozen=True)
class Inputs:
    """A run's splits and targets, and the fingerprints of what it trains on."""

    sets: dict[str, ImageSet]
    targets: list[ImageSet]
    tested: list[ImageSet]
    seen_images: np.ndarray
    seen_files: str

    def summary(self) -> dict[str, Any]:
        """Return what a record says of the images."""
        return {
            "name": self.sets["train"].name,
            **{split: _counts(data) for split, data in self.sets.items()},
            "targets": {target.name: _counts(target) for target in self.targets},
        }


def _counts(data: ImageSet) -> dict[str, Any]:
    return {"classes": len(data.class_names), "images": len(data), "hash": data.hash}


def _unseen(data: ImageSet, images: np.ndarray, files: str, log: Log) -> ImageSet:
    """Leave out the test classes that share images with training or validation."""
    kept = without_classes(data, images, files)
    if not kept.class_names:
        raise FewShotError(
            f"Every test class of {data.name} has images that are also in a training "
            "or validation class, which would flatter the result. Keep each class in "
            "one place."
        )
    if left_out := sorted(set(data.class_names) - set(kept.class_names)):
        names = ", ".join(left_out)
        log(f"Left out of the test, for sharing images with training: {names}.")
    return kept


def load_inputs(
    recipe: Recipe, source: Record | None, format_1: bool, deadline: float, log: Log
) -> Inputs:
    """Load a recipe's images. `source` is the run that it starts from, if any.

    A run that was begun in `format_1` goes on with the images as it took them then.
    """

    def read(name: str, split: str) -> ImageSet:
        return load(name, split, recipe.image_size, deadline, keep_twins=format_1)

    for found in filter(None, map(describe_layout, [recipe.data, *recipe.targets])):
        log(found)
    sets = {split: read(recipe.data, split) for split in SPLITS}
    images = seen.fingerprints(sets["train"], sets["val"])
    inherited = source["data"]["seen_classes"] if source else ""
    files = seen.lowest_digests(sets["train"], sets["val"], inherited=inherited)
    if recipe.data not in DATA_SETS and not format_1:
        sets["test"] = _unseen(sets["test"], images, "", log)
    if source:
        images = np.union1d(images, source.known_images())

    targets = []
    for name in recipe.targets:
        target = read(name, "unseen")
        if format_1:
            targets.append(_unseen(target, images[:0], files, log))
        else:
            targets.append(_unseen(as_trained(recipe, target), images, files, log))
    on_targets = bool(targets) and recipe.test_split == "test"
    tested = targets if on_targets else [sets[recipe.test_split]]
    if source:
        warm_start.require_unseen(source, tested)
    return Inputs(sets, targets, tested, images, files)

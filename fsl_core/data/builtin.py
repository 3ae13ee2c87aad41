"""The data sets that need no download."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import torch
import torch.nn.functional as F

from ..imageset import ImageSet
from .glyphs import SCRIPTS, glyphs


@dataclass(frozen=True)
class BuiltIn:
    """The splits that a built-in set has, and the function that makes one."""

    splits: tuple[str, ...]
    make: Callable[[str], ImageSet]


def digits(split: str) -> ImageSet:
    """Return scikit-learn's 8 x 8 handwritten digits, enlarged and framed like
    `glyphs`.
    """
    from sklearn.datasets import load_digits

    data = load_digits()
    ink = F.interpolate(
        torch.from_numpy(data.images)[:, None] / 16, size=20, mode="bicubic"
    )
    images = (F.pad(ink, [4] * 4).clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)
    labels = torch.from_numpy(data.target)
    return ImageSet.from_tensors(images.expand(-1, -1, -1, 3), labels, "digits", split)


BUILT_IN = {
    "glyphs": BuiltIn(tuple(SCRIPTS), cache(glyphs)),
    "digits": BuiltIn(("test",), digits),
}


def load_built_in(name: str, split: str, size: int) -> ImageSet:
    """Return a fresh copy of one split at the given size."""
    data = BUILT_IN[name].make(split)
    pixels = F.interpolate(
        data.images.permute(0, 3, 1, 2), size, mode="bilinear", antialias=True
    )
    return replace(data, images=pixels.permute(0, 2, 3, 1).contiguous())

"""One split of a data set, decoded and ready to index."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


def digest(content: bytes) -> int:
    """Return a 48-bit fingerprint of one image's bytes."""
    return int.from_bytes(hashlib.sha256(content).digest()[:6])


def as_input(images: Tensor) -> Tensor:
    """Turn stored uint8 images (N, H, W, 3) into network input (N, 3, H, W) in [0, 1]."""
    return images.permute(0, 3, 1, 2) / 255


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Images grouped by class: class 0's rows come first, then class 1's, and so on.

    `images` is uint8 with shape (N, H, W, 3). `digests` fingerprints each image's source, so
    `hash` does not depend on the image size, the decoder or the files' names. `complete` is
    true for a split of a whole benchmark, and `enlarged` if its files have fewer pixels.
    """

    name: str
    split: str
    images: Tensor = field(repr=False)
    class_names: tuple[str, ...] = field(repr=False)
    class_sizes: np.ndarray = field(repr=False)
    digests: np.ndarray = field(repr=False)
    complete: bool = field(default=False, repr=False)
    enlarged: bool = field(default=False, repr=False)

    @classmethod
    def from_tensors(
        cls, images: Tensor, labels: Tensor, name: str = "tensors", split: str = "all"
    ) -> "ImageSet":
        """Group uint8 images (N, H, W, 3) by their integer labels (N,)."""
        classes, sizes = labels.unique(return_counts=True)
        images = images[labels.argsort(stable=True)].contiguous()
        digests = np.array([digest(image.tobytes()) for image in images.numpy()])
        return cls(name, split, images, tuple(map(str, classes.tolist())), sizes.numpy(), digests)

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def class_starts(self) -> np.ndarray:
        """The row of each class's first image."""
        return self.class_sizes.cumsum() - self.class_sizes

    @cached_property
    def labels(self) -> Tensor:
        """Each image's class, as an index into `class_names`."""
        return torch.repeat_interleave(torch.tensor(self.class_sizes))

    @cached_property
    def hash(self) -> str:
        """A fingerprint of the images and of how they are grouped."""
        content = np.concatenate([self.class_sizes, self.digests]).astype("<i8")
        return hashlib.sha256(content.tobytes()).hexdigest()[:16]

    def select(self, classes: Sequence[int] | np.ndarray) -> "ImageSet":
        """Return a copy that holds only the given classes."""
        kept = np.unique(np.asarray(classes, dtype=int))
        rows = np.flatnonzero(np.isin(self.labels.numpy(), kept))
        return replace(
            self,
            images=self.images[rows],
            class_names=tuple(self.class_names[index] for index in kept),
            class_sizes=self.class_sizes[kept],
            digests=self.digests[rows],
            complete=False,
        )

"""The labelled photos that a classifier stands on, as features."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..data.reader import Photo, read_batches
from ..imageset import digest
from .copies import connected, named_pairs, near_pairs, thumbnails
from .encoder import BATCH, Encoder

# Features this near, as a share of their length, are one photo's, embedded twice.
SAME_PHOTO = 1e-3


@dataclass(frozen=True)
class Support:
    """A row for each photo.

    Near copies share a group, and `duplicates` names true ones.
    """

    features: Tensor
    labels: Tensor
    groups: Tensor
    names: list[str]
    duplicates: list[list[str]] = field(default_factory=list)


def embed_photos(
    encoder: Encoder, photos: Sequence[Photo], labels: np.ndarray, names: Sequence[str]
) -> Support:
    """Embed photos of these class numbers.

    A class keeps one of each set of identical pictures.
    """
    features = []
    small = []
    digests = []
    for pixels in read_batches(photos, encoder.plan["size"], BATCH):
        features.append(encoder.embed(pixels))
        small.append(thumbnails(pixels))
        digests += [digest(picture.tobytes()) for picture in pixels]

    first_anywhere: dict[int, int] = {}
    first_in_class: dict[tuple[int, int], int] = {}
    duplicates = []
    for row, key in enumerate(digests):
        first_in_class.setdefault((key, labels[row]), row)
        if (first := first_anywhere.setdefault(key, row)) != row:
            duplicates.append([names[first], names[row]])
    kept = list(first_in_class.values())

    vectors = torch.cat(features)[kept]
    classes = torch.from_numpy(labels[kept])
    names = [names[row] for row in kept]
    pairs = near_pairs(torch.cat(small)[kept], vectors, classes) + named_pairs(
        names, classes
    )
    return Support(vectors, classes, connected(len(kept), pairs), names, duplicates)


def joined(earlier: Support, later: Support) -> Support:
    """Return the photos of both. One that is in both has its later label."""
    old = earlier.features.flatten(1).double()
    new = later.features.flatten(1).double()
    kept = torch.cdist(old, new).amin(1) > SAME_PHOTO * old.norm(dim=1)
    names = [
        name for name, stays in zip(earlier.names, kept, strict=True) if stays
    ] + later.names
    labels = torch.cat([earlier.labels[kept], later.labels])
    groups = torch.cat(
        [earlier.groups[kept], later.groups + earlier.groups.max() + 1]
    ).tolist()
    first_rows: dict[int, int] = {}
    pairs = [
        (first_rows.setdefault(group, row), row) for row, group in enumerate(groups)
    ]
    return Support(
        torch.cat([earlier.features[kept], later.features]),
        labels,
        connected(len(labels), pairs + named_pairs(names, labels)),
        names,
        earlier.duplicates + later.duplicates,
    )

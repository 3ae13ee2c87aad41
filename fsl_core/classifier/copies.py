"""Find the photos that are altered copies of one another, which must be held out
together.
"""

import itertools
import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

THUMBNAIL = 48
COARSE = 12
FINE = 32
PROMISING = 0.6
# The correlation above which two pictures, suitably aligned, are taken for one.
ALIKE = 0.94
# If other classes show the same scene so closely, likeness gives no class away.
FIXED_CAMERA = 0.95
# Each photo is compared with this many of its nearest classmates, and of its nearest
# others.
CANDIDATES = 8
# Roboflow names each altered copy "<original>.rf.<hash>".
_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-f]{20,}\.\w+")


def thumbnails(pixels: Sequence[np.ndarray]) -> Tensor:
    """Return small grey versions of pictures, as (N, 1, side, side)."""
    grey = torch.from_numpy(np.stack(pixels)).float().mean(3)[:, None]
    return F.interpolate(grey, THUMBNAIL, mode="bilinear", antialias=True)


@cache
def _windows() -> Tensor:
    """Return the affine maps (V, 2, 3) of a window at every scale, shift and tilt that
    we try.
    """
    scales = (0.52, 0.6, 0.7, 0.8)
    shifts = (-0.16, -0.08, 0, 0.08, 0.16)
    affines = []
    for scale, x, y, angle in itertools.product(scales, shifts, shifts, (-0.2, 0, 0.2)):
        cos = scale * math.cos(angle)
        sin = scale * math.sin(angle)
        affines.append([[cos, -sin, x], [sin, cos, y]])
    return torch.tensor(affines)


def _details(pictures: Tensor, affines: Tensor, side: int) -> Tensor:
    """Return a unit vector for each picture's window, less the shading that most photos
    share.
    """
    grid = F.affine_grid(affines, [len(affines), 1, side, side], align_corners=False)
    pictures = pictures.expand(len(affines), -1, -1, -1)
    views = F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    blur = _blur(side)
    return F.normalize((views - blur @ views @ blur.T).flatten(1), eps=1.0)


@cache
def _blur(side: int) -> Tensor:
    near = (torch.arange(side)[:, None] - torch.arange(side)).abs() <= 3
    return near / near.sum(1, keepdim=True)


def likeness(thumbnail: Tensor, others: Tensor) -> Tensor:
    """Return each other picture's correlation with one, once cropped, turned and tilted
    to fit.
    """
    poses = torch.cat(
        [x.rot90(k, (2, 3)) for x in (others, others.mT) for k in range(4)]
    )
    middle = torch.tensor([[0.7, 0, 0], [0, 0.7, 0]]).expand(len(poses), -1, -1)
    # Search coarsely, on pictures of half the size.
    ours = _details(F.avg_pool2d(thumbnail[None], 2), _windows(), COARSE)
    theirs = _details(F.avg_pool2d(poses, 2), middle, COARSE)
    rough, best = (ours @ theirs.T).view(-1, len(others)).max(0)
    # Then move the best window uphill. Only a copy will match in its fine detail too.
    close = (rough > PROMISING).nonzero()[:, 0]
    found = torch.zeros(len(others))
    if len(close):
        window = best[close] // 8
        pose = best[close] % 8 * len(others) + close
        target = _details(poses[pose], middle[pose], FINE)
        affines = _windows()[window].requires_grad_()
        for size in (0.03, 0.03, 0.02, 0.015, 0.01, 0.01, 0.005, 0.005, 0):
            with torch.enable_grad():
                fits = (_details(thumbnail[None], affines, FINE) * target).sum(1)
                (gradient,) = torch.autograd.grad(fits.sum(), affines)
            found[close] = found[close].maximum(fits.detach())
            affines.data += (
                2 * size * F.normalize(gradient.flatten(1)).view_as(gradient)
            )
    return found


def near_pairs(
    small: Tensor, features: Tensor, labels: Tensor
) -> list[tuple[int, int]]:
    """Return the pairs of classmates that show one picture."""
    pairs = []
    flat = features.flatten(1)
    scenes = F.normalize((small - small.mean((2, 3), keepdim=True)).flatten(1))
    for row, distances in enumerate(torch.cdist(flat, flat)):
        nearest = distances.argsort()
        same_class = labels[nearest] == labels[row]
        mates = nearest[same_class & (nearest != row)][:CANDIDATES]
        others = nearest[~same_class][:CANDIDATES]
        if not (len(mates) and len(others)):
            continue
        if (scenes[others] @ scenes[row]).median() > FIXED_CAMERA:
            continue
        alike = likeness(small[row], small[torch.cat([mates, others])])
        # X-rays or digits are all much alike, so a copy must also stand out from other
        # classes.
        usual = float(alike[len(mates) :].quantile(0.75))
        copies = alike[: len(mates)] > max(ALIKE, 1 - (1 - usual) / 4)
        pairs += [(row, mate) for mate in mates[copies].tolist()]
    return pairs


def named_pairs(names: Sequence[str], labels: Tensor) -> list[tuple[int, int]]:
    """Return the pairs of classmates whose names say that they have one original."""
    first_rows: dict[tuple[str, int], int] = {}
    matches = (_ROBOFLOW.fullmatch(name.rpartition("/")[2]) for name in names)
    return [
        (first_rows.setdefault((match[1], int(labels[row])), row), row)
        for row, match in enumerate(matches)
        if match
    ]


def connected(count: int, pairs: Sequence[tuple[int, int]]) -> Tensor:
    """Return a group's number for each of `count` photos, which paired ones share."""
    ends = np.array(pairs, dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), (ends[0], ends[1])), shape=(count, count))
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()

"""Distances between the rows of a (..., M, D) and b (..., N, D), as (..., M, N)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Distance = Callable[[Tensor, Tensor], Tensor]


def squared_euclidean(a: Tensor, b: Tensor) -> Tensor:
    """Return `|a - b|^2 = |a|^2 - 2 a.b + |b|^2`, by one matrix product."""
    a2 = torch.linalg.vector_norm(a, dim=-1, keepdim=True).square()
    b2 = torch.linalg.vector_norm(b, dim=-1, keepdim=True).square()
    return a2 - 2 * (a @ b.mT) + b2.mT


def euclidean(a: Tensor, b: Tensor) -> Tensor:
    """Return `|a - b|`. Subtract, since a root would magnify a product's rounding."""
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), dim=-1)


def manhattan(a: Tensor, b: Tensor) -> Tensor:
    """Return the sum of the coordinates' absolute differences."""
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).abs().sum(-1)


def chebyshev(a: Tensor, b: Tensor) -> Tensor:
    """Return the largest of the coordinates' absolute differences."""
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).abs().amax(-1)


def cosines(weights: Tensor, features: Tensor) -> Tensor:
    """Return the cosines of features (..., B, D) with class vectors (..., ways, D)."""
    return F.normalize(features, dim=-1) @ F.normalize(weights, dim=-1).mT


def cosine(a: Tensor, b: Tensor) -> Tensor:
    """Return one minus the cosine of the angle between a and b."""
    return 1 - cosines(b, a)


DISTANCES: dict[str, Distance] = {
    "squared_euclidean": squared_euclidean,
    "euclidean": euclidean,
    "manhattan": manhattan,
    "chebyshev": chebyshev,
    "cosine": cosine,
}

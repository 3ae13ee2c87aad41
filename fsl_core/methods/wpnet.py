"""WPNet: prototypes that weigh each support by how close it lies to its classmates.

From "A Metametric Based Few Shot Learning Method". Our copy names no authors.
"""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..distances import DISTANCES, Distance, squared_euclidean
from ..errors import choose
from ..losses import Terms, classification, triplet_loss
from ..samplers import Episode
from .classes import for_each_class
from .protonet import ProtoNet

# Keeps the weight finite for a support that is alone, or equal to all its classmates.
EPSILON = 1e-8
WEIGHTING = ("manhattan", "euclidean", "chebyshev")


def support_weights(
    support: Tensor, labels: Tensor, distances: Sequence[Distance]
) -> Tensor:
    """Return each support's weight (..., S). The weights of one class sum to 1."""
    classmates = (labels[:, None] == labels).to(support.dtype)
    shares = []
    for distance in distances:
        remoteness = (distance(support, support) * classmates).sum(-1)
        closeness = 1 / (remoteness + EPSILON)
        shares.append(closeness / (closeness @ classmates))
    return torch.stack(shares).mean(0)


def weighted_prototypes(
    support: Tensor, labels: Tensor, ways: int, distances: Sequence[Distance]
) -> Tensor:
    """Return each class's weighted sum of supports (..., S, D), as (..., ways, D)."""

    def prototype(classmates: Tensor) -> Tensor:
        one_class = labels.new_zeros(classmates.shape[-2])
        weights = support_weights(classmates, one_class, distances)
        return (weights[..., None] * classmates).sum(-2)

    return for_each_class(prototype, support, labels, ways)


class WPNet(ProtoNet):
    """ProtoNet with distance-weighted prototypes and a triplet term."""

    replayable = True
    ignored_by: ClassVar = {
        "pretrain": ("weighting", "triplet_weight", "margin", "hinge")
    }

    def __init__(
        self,
        backbone: str | nn.Module = "conv4",
        weighting: tuple[str, ...] = WEIGHTING,
        triplet_weight: float = 0.1,
        margin: float = 10.0,
        hinge: bool = True,
        temperature: float = 1.0,
    ) -> None:
        super().__init__(backbone, temperature=temperature)
        self.weighting = [choose("distance", name, DISTANCES) for name in weighting]
        self.triplet_weight = triplet_weight
        self.margin = margin
        self.hinge = hinge

    def prototypes(self, support: Tensor, labels: Tensor, ways: int) -> Tensor:
        if not self.weighting:
            return super().prototypes(support, labels, ways)
        return weighted_prototypes(support, labels, ways, self.weighting)

    def loss(self, episode: Episode) -> Terms:
        features = self.embed(episode.images)
        terms = classification(*self.score_episode(features, episode))
        tasks = episode.as_tasks(features)
        same = tasks.truth[:, None] == tasks.labels
        distances = squared_euclidean(tasks.queries, tasks.support) / self.temperature
        terms["triplet"] = triplet_loss(distances, same, self.margin, self.hinge)
        terms["loss"] = terms["loss"] + self.triplet_weight * terms["triplet"]
        return terms

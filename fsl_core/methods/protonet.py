"""Prototypical networks (Snell, Swersky and Zemel 2017, arXiv 1703.05175)."""

from collections.abc import Sequence

from torch import Generator, Tensor, nn
from torch.nn.functional import one_hot

from ..backbones import make_backbone
from ..distances import DISTANCES
from ..errors import choose
from ..losses import Terms, classification
from ..samplers import Episode
from .base import Method, Scorer


def class_means(support: Tensor, labels: Tensor, ways: int) -> Tensor:
    """Return each class's prototype: the mean of its support features.

    Shapes: support (..., S, D) and labels (S,) give (..., ways, D).
    """
    membership = one_hot(labels, ways).to(support.dtype)
    return membership.mT @ support / membership.sum(-2).unsqueeze(-1)


class ProtoNet(Method):
    """Scores a query by its distance to each class's prototype."""

    replayable = True

    def __init__(
        self,
        backbone: str | nn.Module = "conv4",
        distance: str = "squared_euclidean",
        temperature: float = 1.0,
    ) -> None:
        super().__init__()
        self.backbone = make_backbone(backbone)
        self.distance = choose("distance", distance, DISTANCES)
        self.temperature = temperature

    def prototypes(self, support: Tensor, labels: Tensor, ways: int) -> Tensor:
        """Return one point for each class, as (..., ways, D)."""
        return class_means(support, labels, ways)

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        prototypes = self.prototypes(support, labels, ways)
        return lambda queries: -self.distance(queries, prototypes) / self.temperature

    def loss(self, episode: Episode) -> Terms:
        features = self.embed(episode.images)
        scores, truth = self.score_episode(features, episode)
        return classification(scores, truth)

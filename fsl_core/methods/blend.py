"""One step past the papers: any mixture of four of their ideas, at ProtoNet's cost."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn

from ..backbones import group_conv4
from ..distances import DISTANCES, cosines, squared_euclidean
from ..errors import choose
from ..losses import (
    Terms,
    classification,
    compressed_cosines,
    mean_prediction,
    mutual_loss,
)
from ..samplers import Episode
from .base import Method, Scorer
from .mcp import CHANNELS, ChannelAttention, PositionAttention
from .protonet import class_means
from .wpnet import WEIGHTING, weighted_prototypes

IDEAS = ("equivariant", "weighted", "compressed", "mutual")
COSINE_SCALE = 30


class Blend(Method):
    """Prototypes of Conv4's last map, before its pool, with any of the `ideas`."""

    replayable = True

    def __init__(self, ideas: tuple[str, ...] = IDEAS) -> None:
        super().__init__()
        for idea in ideas:
            choose("idea", idea, dict.fromkeys(IDEAS))
        self.ideas = ideas
        # Four planes of 16 channels cost what 64 plain channels do.
        layers = (1, 2, 3, 4) if "equivariant" in ideas else ()
        self.backbone = group_conv4(4, CHANNELS // 4, layers, CHANNELS, pools=3)
        pair = [PositionAttention(CHANNELS), ChannelAttention()]
        self.students = nn.ModuleList(pair if "mutual" in ideas else [nn.Identity()])

    def embed(self, images: Tensor) -> Tensor:
        """Return each student's feature, as (N, students, D)."""
        x = self.backbone(images).flatten(2).mT
        # Scaled as in MCP's prototype head, so that distances do not grow with the map.
        return (
            torch.stack([s(x).flatten(1) for s in self.students], dim=1)
            / x.shape[1] ** 0.5
        )

    def prototypes(self, support: Tensor, labels: Tensor, ways: int) -> Tensor:
        """Turn supports (..., S, D) into one point for each class."""
        if "weighted" in self.ideas:
            return weighted_prototypes(
                support, labels, ways, [DISTANCES[d] for d in WEIGHTING]
            )
        return class_means(support, labels, ways)

    def scores(
        self, queries: Tensor, prototypes: Tensor, truth: Tensor | None = None
    ) -> Tensor:
        """Return (..., Q, ways).

        In training, compression uses the queries' true classes.
        """
        if "compressed" not in self.ideas:
            return -squared_euclidean(queries, prototypes)
        if truth is None:
            return COSINE_SCALE * cosines(prototypes, queries)
        return COSINE_SCALE * compressed_cosines(
            prototypes, queries, truth, "compression"
        )

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        prototypes = self.prototypes(support.movedim(2, 0), labels, ways)
        return lambda q: mean_prediction(
            self.scores(q.movedim(2, 0), prototypes).unbind()
        )

    def loss(self, episode: Episode) -> Terms:
        tasks = episode.as_tasks(self.embed(episode.images))
        prototypes = self.prototypes(
            tasks.support.movedim(2, 0), tasks.labels, tasks.ways
        )
        scores = self.scores(tasks.queries.movedim(2, 0), prototypes, tasks.truth)
        own = scores.flatten(1, 2).unbind()  # each student's (T * Q, ways)
        truth = tasks.truth.repeat(len(tasks.queries))
        terms = classification(mean_prediction(own), truth)
        return terms | mutual_loss(own, truth, kl_weight=1)

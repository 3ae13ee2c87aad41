"""DN4 (Li et al. 2019): match a query's local descriptors with those of each class."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..backbones import descriptor_backbone
from ..errors import choose
from ..neighbours import best_matches
from .base import Method, Scorer
from .classes import class_sizes


def image_to_class(queries: Tensor, pool: Tensor, neighbours: int) -> Tensor:
    """Sum, over a query's descriptors, the largest cosines with one class's.

    Unit descriptors of queries (T, Q, M, C) and of the class (T, P, C) give (T, Q).
    """
    descriptors = queries.flatten(1, 2)  # (T, Q * M, C)
    # A faster (descriptors @ pool.mT).topk(neighbours).values.sum(-1)
    sums = best_matches(descriptors, pool, neighbours)
    return sums.unflatten(1, queries.shape[1:3]).sum(-1)


def descriptor_scorer(
    support: Tensor, labels: Tensor, ways: int, neighbours: int, per_shot: bool = False
) -> Scorer:
    """Pool each class's descriptors (T, S, M, C), and score queries against them.

    With `per_shot`, a class of K supports is asked for K times as many neighbours, and
    its sum is divided by K.
    """
    in_class_order = support.index_select(1, labels.argsort(stable=True))
    classes = F.normalize(in_class_order, dim=-1).split(class_sizes(labels, ways), 1)

    def score(queries: Tensor) -> Tensor:
        unit = F.normalize(queries, dim=-1)
        scores = []
        for own in classes:  # (T, K, M, C)
            times = own.shape[1] if per_shot else 1
            pool = own.flatten(1, 2)
            scores.append(image_to_class(unit, pool, times * neighbours) / times)
        return torch.stack(scores, dim=-1)

    return score


class DescriptorHead(nn.Module):
    """Matches descriptors, and scales the sums of their cosines for a softmax.

    `scaling` is "fixed" for `scale` times the mean cosine, or "learned" to train that
    factor. "batch_norm" standardises the scores instead, and "none" leaves the sum as
    DN4 does.
    """

    def __init__(
        self, neighbours: int, scaling: str, scale: float, per_shot: bool = False
    ) -> None:
        super().__init__()
        choose(
            "scaling",
            scaling,
            dict.fromkeys(("fixed", "learned", "batch_norm", "none")),
        )
        self.neighbours = neighbours
        self.per_shot = per_shot
        self.scaling = scaling
        self.scale = scale
        if scaling == "learned":
            self.log_gain = nn.Parameter(torch.zeros(()))
        if scaling == "batch_norm":
            # One mean and variance for all classes, so that their order cannot matter.
            self.norm = nn.BatchNorm1d(1)

    def rescale(self, sums: Tensor, terms: int) -> Tensor:
        """Turn sums of `terms` cosines into scores."""
        if self.scaling == "none":
            return sums
        if self.scaling == "batch_norm":
            return self.norm(sums.reshape(-1, 1)).view_as(sums)
        scores = self.scale * sums / terms
        return scores * self.log_gain.exp() if self.scaling == "learned" else scores

    def forward(self, support: Tensor, labels: Tensor, ways: int) -> Scorer:
        sums = descriptor_scorer(support, labels, ways, self.neighbours, self.per_shot)
        terms = support.shape[2] * self.neighbours
        return lambda queries: self.rescale(sums(queries), terms)


class DN4(Method):
    """Scores a class by its nearest neighbours to each part of the query."""

    replayable = True

    def __init__(
        self,
        pools: int = 2,
        neighbours: int = 3,
        scaling: str = "fixed",
        cosine_scale: float = 30.0,
        per_shot: bool = False,
    ) -> None:
        super().__init__()
        self.backbone = descriptor_backbone(pools)
        self.head = DescriptorHead(neighbours, scaling, cosine_scale, per_shot)

    def embed(self, images: Tensor) -> Tensor:
        return self.backbone(images).flatten(2).mT

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        return self.head(support, labels, ways)

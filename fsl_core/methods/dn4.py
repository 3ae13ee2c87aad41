"""DN4 (Li et al. 2019): match a query's local descriptors with those of each class."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..backbones import descriptor_backbone
from ..errors import choose
from .base import Method, Scorer


def image_to_class(queries: Tensor, pool: Tensor, neighbours: int) -> Tensor:
    """Sum, over a query's descriptors, the largest cosines with one class's.

    Shapes: unit descriptors of queries (T, Q, M, C) and of the class (T, P, C) give (T,
    Q).
    """
    parts = queries.flatten(1, 2)
    k = min(neighbours, pool.shape[1])
    few_chosen = pool.shape[1] > 10 * k
    with torch.set_grad_enabled(torch.is_grad_enabled() and not few_chosen):
        best, places = (parts @ pool.mT).topk(k, sorted=False)
    if few_chosen and (parts.requires_grad or pool.requires_grad):
        # Only the chosen cosines have a gradient, so compute those few again.
        matches = pool.take_along_dim(places.flatten(1)[..., None], dim=1)
        best = (matches.unflatten(1, (-1, k)) * parts[:, :, None]).sum(-1)
    return best.sum(-1).unflatten(1, queries.shape[1:3]).sum(-1)


def _class_sizes(labels: Tensor, ways: int) -> list[int]:
    # A CUDA graph cannot read labels back, but it holds a training episode, whose
    # classes are even.
    if labels.is_cuda and torch.cuda.is_current_stream_capturing():
        return [len(labels) // ways] * ways
    return labels.bincount(minlength=ways).tolist()


def descriptor_scorer(
    support: Tensor, labels: Tensor, ways: int, neighbours: int
) -> Scorer:
    """Pool each class's descriptors (T, S, M, C), and score queries against them."""
    by_class = F.normalize(support, dim=-1).index_select(1, labels.argsort(stable=True))
    pools = [
        part.flatten(1, 2) for part in by_class.split(_class_sizes(labels, ways), dim=1)
    ]

    def score(queries: Tensor) -> Tensor:
        unit = F.normalize(queries, dim=-1)
        return torch.stack(
            [image_to_class(unit, pool, neighbours) for pool in pools], dim=-1
        )

    return score


class DescriptorHead(nn.Module):
    """Matches descriptors, and scales the sums of their cosines for a softmax.

    `scaling` is "fixed" for `scale` times the mean cosine, or "learned" to train that
    factor. "batch_norm" standardises the scores instead, and "none" leaves the sum as
    DN4 does.
    """

    def __init__(self, neighbours: int, scaling: str, scale: float) -> None:
        super().__init__()
        choose(
            "scaling",
            scaling,
            dict.fromkeys(("fixed", "learned", "batch_norm", "none")),
        )
        self.neighbours = neighbours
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
        sums = descriptor_scorer(support, labels, ways, self.neighbours)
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
    ) -> None:
        super().__init__()
        self.backbone = descriptor_backbone(pools)
        self.head = DescriptorHead(neighbours, scaling, cosine_scale)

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

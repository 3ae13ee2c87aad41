"""MCP (Wang, Wei, Qiu and Jiang): two attention students on one backbone teach each other."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..distances import squared_euclidean
from ..errors import choose
from ..losses import Terms, classification, mean_prediction
from ..samplers import Episode
from .base import Method, Scorer
from .dn4 import descriptor_backbone, descriptor_scorer
from .protonet import class_means

CHANNELS = 64


class PositionAttention(nn.Module):
    """Adds to each position a mixture of all positions. Maps are (N, M positions, C channels)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, channels // 8)
        self.key = nn.Linear(channels, channels // 8)
        self.value = nn.Linear(channels, channels)
        self.gate = nn.Parameter(torch.zeros(()))
        for layer in (self.query, self.key, self.value):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def attention(self, x: Tensor) -> Tensor:
        return (self.query(x) @ self.key(x).mT).softmax(-1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gate * (self.attention(x) @ self.value(x))


class ChannelAttention(nn.Module):
    """Adds to each channel a mixture of all channels. A `sign` of -1 favours unlike ones."""

    def __init__(self, sign: float = 1.0) -> None:
        super().__init__()
        self.sign, self.gate = sign, nn.Parameter(torch.zeros(()))

    def attention(self, x: Tensor) -> Tensor:
        return (self.sign * x.mT @ x).softmax(-1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gate * (x @ self.attention(x).mT)


def mutual_kl(own: Tensor, other: Tensor) -> Tensor:
    """Return KL(other || own), averaged over queries, from scores (Q, ways). Only `own` learns."""
    teacher = other.detach().log_softmax(-1)
    return F.kl_div(own.log_softmax(-1), teacher, reduction="batchmean", log_target=True)


class MCP(Method):
    """Position and channel attention students, trained to agree, with averaged predictions."""

    def __init__(
        self,
        students: tuple[str, ...] = ("position", "channel"),
        head: str = "descriptors",
        kl_weight: float = 1.0,
        channel_sign: float = 1.0,
        pools: int = 2,
        neighbours: int = 3,
    ) -> None:
        super().__init__()
        self.backbone = descriptor_backbone(pools)
        kinds = {"position": PositionAttention(CHANNELS), "channel": ChannelAttention(channel_sign)}
        chosen = {name: choose("student", name, kinds) for name in students}
        self.students = nn.ModuleDict(chosen or {"plain": nn.Identity()})
        self.use_prototypes = choose("head", head, {"descriptors": False, "prototypes": True})
        self.kl_weight, self.neighbours = kl_weight, neighbours

    def embed(self, images: Tensor) -> Tensor:
        """Return every student's descriptors, as (N, students, M, C)."""
        x = self.backbone(images).flatten(2).mT
        return torch.stack([student(x) for student in self.students.values()], dim=1)

    def head(self, support: Tensor, labels: Tensor, ways: int) -> Scorer:
        """Return one student's scorer, from its support descriptors (T, S, M, C)."""
        if not self.use_prototypes:
            return descriptor_scorer(support, labels, ways, self.neighbours)
        prototypes, positions = class_means(support.flatten(2), labels, ways), support.shape[2]
        return lambda queries: -squared_euclidean(queries.flatten(2), prototypes) / positions

    def adapt(
        self, support: Tensor, labels: Tensor, ways: int, generators: Sequence[Generator] = ()
    ) -> Scorer:
        heads = [self.head(part, labels, ways) for part in support.unbind(2)]
        return lambda queries: mean_prediction([h(queries[:, :, i]) for i, h in enumerate(heads)])

    def loss(self, episode: Episode) -> Terms:
        support_labels, labels = episode.split(episode.labels)
        scores = []
        for features in self.embed(episode.images).unbind(1):
            support, queries = episode.split(features)
            scores.append(self.head(support[None], support_labels, episode.ways)(queries[None])[0])
        terms = classification(mean_prediction(scores), labels)
        terms["loss"] = torch.stack([F.cross_entropy(own, labels) for own in scores]).sum()
        if len(scores) == 2:
            terms["kl"] = mutual_kl(scores[0], scores[1]) + mutual_kl(scores[1], scores[0])
            terms["loss"] = terms["loss"] + self.kl_weight * terms["kl"]
        gates = {name: gate for name, gate in self.students.named_parameters() if gate.ndim == 0}
        return terms | {name: gate.clone() for name, gate in gates.items()}

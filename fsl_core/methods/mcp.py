"""MCP (Wang, Wei, Qiu and Jiang): two attention students teach each other.

From 基于多角度学生子注意力网络的小样本学习. Our copy names no venue.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..backbones import descriptor_backbone
from ..distances import squared_euclidean
from ..errors import choose
from ..losses import Terms, classification, mean_prediction, mutual_kl
from ..samplers import Episode
from .base import Method, Scorer
from .dn4 import DescriptorHead
from .protonet import class_means

CHANNELS = 64


class PositionAttention(nn.Module):
    """Adds to each position a mixture of all positions.

    Maps are (N, M positions, C channels).
    """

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
    """Adds to each channel a mixture of all channels.

    A `sign` of -1 favours unlike ones.
    """

    def __init__(self, sign: float = 1.0, scaled: bool = False) -> None:
        super().__init__()
        self.sign = sign
        self.scaled = scaled
        self.gate = nn.Parameter(torch.zeros(()))

    def attention(self, x: Tensor) -> Tensor:
        products = x.mT @ x
        if self.scaled:
            # A sum over all positions is so large that each channel would attend to one
            # alone.
            products = products / x.shape[-2]
        return (self.sign * products).softmax(-1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gate * (x @ self.attention(x).mT)


class SqueezeExcitation(nn.Module):
    """Weighs each channel by what a small network makes of all the channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // 4)
        self.excite = nn.Linear(channels // 4, channels)

    def forward(self, x: Tensor) -> Tensor:
        summary = x.mean(-2, keepdim=True)
        return x * self.excite(self.squeeze(summary).relu()).sigmoid()


def channel_student(kind: str, sign: float) -> nn.Module:
    """Return one reading of the paper's channel attention."""
    readings: dict[str, Callable[[], nn.Module]] = {
        "unscaled": lambda: ChannelAttention(sign),
        "scaled": lambda: ChannelAttention(sign, scaled=True),
        "squeeze": lambda: SqueezeExcitation(CHANNELS),
    }
    return choose("channel_attention", kind, readings)()


class PrototypeHead(nn.Module):
    """Flattens the descriptors (T, S, M, C), and scores as ProtoNet does."""

    def forward(self, support: Tensor, labels: Tensor, ways: int) -> Scorer:
        prototypes = class_means(support.flatten(2), labels, ways)
        positions = support.shape[2]
        return lambda queries: (
            -squared_euclidean(queries.flatten(2), prototypes) / positions
        )


class MCP(Method):
    """Position and channel attention students that are trained to agree."""

    replayable = True

    def __init__(
        self,
        students: tuple[str, ...] = ("position", "channel"),
        head: str = "descriptors",
        kl_weight: float = 1.0,
        channel_sign: float = 1.0,
        pools: int = 2,
        neighbours: int = 3,
        scaling: str = "fixed",
        cosine_scale: float = 30.0,
        channel_attention: str = "scaled",
        per_shot: bool = False,
    ) -> None:
        super().__init__()
        self.backbone = descriptor_backbone(pools)
        kinds = {
            "position": PositionAttention(CHANNELS),
            "channel": channel_student(channel_attention, channel_sign),
        }
        chosen = {name: choose("student", name, kinds) for name in students}
        self.students = nn.ModuleDict(chosen or {"plain": nn.Identity()})
        use_prototypes = choose(
            "head", head, {"descriptors": False, "prototypes": True}
        )
        self.heads = nn.ModuleList(
            PrototypeHead()
            if use_prototypes
            else DescriptorHead(neighbours, scaling, cosine_scale, per_shot)
            for _ in self.students
        )
        self.kl_weight = kl_weight

    def embed(self, images: Tensor) -> Tensor:
        """Return every student's descriptors, as (N, students, M, C)."""
        x = self.backbone(images).flatten(2).mT
        return torch.stack([student(x) for student in self.students.values()], dim=1)

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        scorers = [
            head(support[:, :, i], labels, ways) for i, head in enumerate(self.heads)
        ]

        def score(queries: Tensor) -> Tensor:
            return mean_prediction(
                [own(queries[:, :, i]) for i, own in enumerate(scorers)]
            )

        return score

    def loss(self, episode: Episode) -> Terms:
        scores = []
        for features, head in zip(
            self.embed(episode.images).unbind(1), self.heads, strict=True
        ):
            tasks = episode.as_tasks(features)
            scorer = head(tasks.support, tasks.labels, tasks.ways)
            scores.append(scorer(tasks.queries).flatten(0, 1))
        labels = tasks.truth.repeat(len(tasks.queries))
        terms = classification(mean_prediction(scores), labels)
        terms["loss"] = torch.stack(
            [F.cross_entropy(own, labels) for own in scores]
        ).sum()
        if len(scores) == 2:
            terms["kl"] = mutual_kl(scores[0], scores[1]) + mutual_kl(
                scores[1], scores[0]
            )
            terms["loss"] = terms["loss"] + self.kl_weight * terms["kl"]
        gates = {
            name: gate
            for name, gate in self.students.named_parameters()
            if gate.ndim == 0
        }
        return terms | {name: gate.clone() for name, gate in gates.items()}

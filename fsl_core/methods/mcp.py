"""MCP (Wang, Wei, Qiu and Jiang): two attention students teach each other.

From 基于多角度学生子注意力网络的小样本学习. Our copy names no venue.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor, nn

from ..backbones import descriptor_backbone
from ..distances import squared_euclidean
from ..errors import choose
from ..losses import Terms, classification, mean_prediction, mutual_loss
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
            # Else the sums are so large that a channel attends to one channel alone.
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
        choose("head", head, dict.fromkeys(("descriptors", "prototypes")))
        self.heads = nn.ModuleList(
            PrototypeHead()
            if head == "prototypes"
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
        descriptors = self.embed(episode.images)
        scores = []
        for student, head in enumerate(self.heads):
            tasks = episode.as_tasks(descriptors[:, student])
            scorer = head(tasks.support, tasks.labels, tasks.ways)
            scores.append(scorer(tasks.queries).flatten(0, 1))
        labels = tasks.truth.repeat(len(tasks.queries))
        terms = classification(mean_prediction(scores), labels)
        terms |= mutual_loss(scores, labels, self.kl_weight)
        # Log the gates, which are the students' only single numbers.
        for name, parameter in self.students.named_parameters():
            if parameter.ndim == 0:
                terms[name] = parameter.clone()
        return terms

"""FAN, the feature aggregation network: subtract a learned bias from each feature.

Our copy of the paper has no title, authors or venue.
"""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..backbones import Backbone, bias_path, feature_path
from ..distances import euclidean
from ..errors import choose
from ..losses import Terms, aggregation_error, classification
from ..samplers import Episode
from .protonet import ProtoNet, class_means


def bias_targets(features: Tensor, episode: Episode) -> Tensor:
    """Return f - m for each query, where m is the mean of f over its supports."""
    tasks = episode.as_tasks(features)
    means = class_means(tasks.support, tasks.labels, tasks.ways)
    return (tasks.queries - means[:, tasks.truth]).flatten(0, 1)


class FAN(ProtoNet):
    """Embeds an image as f - b, where b learns the feature's offset from its class."""

    replayable = True
    backbone: Backbone
    # Pre-training sees only the feature path, so FAN and its control can share it.
    ignored_by: ClassVar = {
        "pretrain": (
            *("bias", "signed_bias", "temperature"),
            *("squared_error", "error_weight", "detach_target"),
        )
    }

    def __init__(
        self,
        image_size: int,
        bias: bool = True,
        squared_error: str = "mean",
        detach_target: bool = False,
        signed_bias: bool = False,
        stem_stride: int = 2,
        error_weight: float = 1.0,
        temperature: float = 1.0,
    ) -> None:
        width = 64 * (image_size // 16) ** 2
        super().__init__(feature_path(image_size, width, stem_stride))
        self.distance = euclidean
        self.temperature = temperature
        self.bias_path = bias_path(signed_bias) if bias else None
        choose("squared_error", squared_error, dict.fromkeys(("mean", "sum", "none")))
        self.squared_error = squared_error
        self.detach_target = detach_target
        self.error_weight = error_weight

    def feature_extractor(self) -> nn.Module:
        """Return the ResNet without the pool and the linear layer that follow it.

        It takes any image size, so pre-training can save time on small images.
        """
        return self.backbone[:-3]

    def paths(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return f and b, each (N, D). Without a bias path, b is zero."""
        f = self.backbone(images)
        if self.bias_path is None:
            return f, torch.zeros_like(f)
        return f, self.bias_path(images)

    def embed(self, images: Tensor) -> Tensor:
        f, b = self.paths(images)
        return f - b

    def loss(self, episode: Episode) -> Terms:
        f, b = self.paths(episode.images)
        terms = classification(*self.score_episode(f - b, episode))
        terms["loss"] = terms["loss"] / math.log(2)  # in bits
        if self.squared_error == "none":
            return terms
        offsets = bias_targets(f.detach() if self.detach_target else f, episode)
        bias = episode.as_tasks(b).queries.flatten(0, 1)
        error = aggregation_error(bias, offsets, summed=self.squared_error == "sum")
        loss = terms["loss"] + self.error_weight * error
        return terms | {"loss": loss, "squared_error": error}

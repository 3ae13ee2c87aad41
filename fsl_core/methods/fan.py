"""FAN, the feature aggregation network: subtract a learned bias from each feature."""

import math
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..backbones import Backbone, conv, output_shape, residual_stages
from ..errors import choose
from ..losses import Terms, classification
from ..samplers import Episode
from .protonet import ProtoNet, class_means

REDUCTIONS = {"mean": torch.mean, "sum": torch.sum, "none": None}
_BEYOND_THE_FEATURE_PATH = (
    "bias",
    "signed_bias",
    "squared_error",
    "error_weight",
    "detach_target",
    "temperature",
)


def feature_path(image_size: int, width: int, stem_stride: int) -> Backbone:
    """Return f: a narrow ResNet-18, a 4 x 4 average pool and a linear layer to `width` values."""
    stem = nn.Sequential(conv(3, 16, 7, stem_stride), nn.BatchNorm2d(16), nn.ReLU())
    path = Backbone(stem, *residual_stages((16, 32, 64, 256), blocks=2))
    side = output_shape(path, image_size)[-1]
    path.extend([nn.AvgPool2d(min(4, side), stride=1), nn.Flatten()])
    return Backbone(*path, nn.Linear(output_shape(path, image_size).numel(), width))


def bias_path(signed: bool) -> Backbone:
    """Return b: four blocks of convolution, max pool and ReLU, the last ReLU left out if signed."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, 16, 16, 16, 64)):
        layers += [conv(inputs, outputs, bias=True), nn.MaxPool2d(2), nn.ReLU()]
    return Backbone(*(layers[:-1] if signed else layers), nn.Flatten())


def bias_targets(features: Tensor, episode: Episode) -> Tensor:
    """Return f - m for each query, where m is the mean of f over its class's supports."""
    tasks = episode.as_tasks(features)
    means = class_means(tasks.support, tasks.labels, tasks.ways)
    return (tasks.queries - means[:, tasks.truth]).flatten(0, 1)


class FAN(ProtoNet):
    """Embeds an image as f - b, where b learns the feature's offset from its class's mean."""

    replayable = True
    backbone: Backbone
    ignored_by: ClassVar = {"pretrain": _BEYOND_THE_FEATURE_PATH}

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
        super().__init__(feature_path(image_size, width, stem_stride), "euclidean", temperature)
        self.bias_path = bias_path(signed_bias) if bias else None
        self.reduce = choose("squared_error", squared_error, REDUCTIONS)
        self.detach_target, self.error_weight = detach_target, error_weight

    def feature_extractor(self) -> nn.Module:
        """Return the ResNet without the pool and the linear layer that follow it.

        Trained to name the training classes, that layer keeps little else, and new classes suffer.
        """
        return self.backbone[:-3]

    def paths(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return f and b, each (N, D). Without a bias path, b is zero."""
        f = self.backbone(images)
        return f, torch.zeros_like(f) if self.bias_path is None else self.bias_path(images)

    def embed(self, images: Tensor) -> Tensor:
        f, b = self.paths(images)
        return f - b

    def loss(self, episode: Episode) -> Terms:
        f, b = self.paths(episode.images)
        terms = classification(*self.score_episode(f - b, episode))
        terms["loss"] = terms["loss"] / math.log(2)
        if self.reduce is not None:
            target = bias_targets(f.detach() if self.detach_target else f, episode)
            error = episode.as_tasks(b).queries.flatten(0, 1) - target
            terms["squared_error"] = self.reduce(error.square(), -1).mean()
            terms["loss"] = terms["loss"] + self.error_weight * terms["squared_error"]
        return terms

"""Train any method's backbone to name the training classes, as any classifier does."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..backbones import output_shape
from ..losses import Terms, classification
from ..samplers import Batch
from .base import Method, Scorer
from .simpleshot import nearest_unit_mean


class PositionClassifier(nn.Module):
    """A linear classifier that names an image's class from each position of its map."""

    def __init__(self, backbone: nn.Module, classes: int, image_size: int) -> None:
        super().__init__()
        channels = output_shape(backbone, image_size)[0]
        # A start at zero needs no seed, and favours no class.
        self.weight = nn.Parameter(torch.zeros(classes, channels))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, maps: Tensor, labels: Tensor) -> Terms:
        """Return the mean loss over positions of maps (N, C, ...), for labels (N,)."""
        descriptors = maps.reshape(*maps.shape[:2], -1).mT  # (N, positions, C)
        logits = F.linear(descriptors, self.weight, self.bias)
        truth = labels[:, None].expand(logits.shape[:2])
        return classification(logits.flatten(0, 1), truth.flatten())


class Pretraining(Method):
    """Trains `backbone` in place, under a classifier that is thrown away afterwards."""

    replayable = True

    def __init__(self, backbone: nn.Module, classes: int, image_size: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.classifier = PositionClassifier(backbone, classes, image_size)

    def loss(self, batch: Batch) -> Terms:
        return self.classifier(self.backbone(batch.images), batch.labels)

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        """Score the validation episodes, by which the best weights are chosen."""
        return nearest_unit_mean(support, labels, ways, centre=0.0)

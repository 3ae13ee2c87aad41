"""SimpleShot (Wang et al. 2019): nearest mean on centred, unit-length features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..distances import squared_euclidean
from ..losses import Terms, classification
from ..samplers import Batch
from .base import Scorer
from .baseline import Baseline
from .protonet import class_means


def nearest_unit_mean(
    support: Tensor, labels: Tensor, ways: int, centre: Tensor | float
) -> Scorer:
    """Subtract `centre`, scale to unit length, and score by the class means."""
    means = class_means(F.normalize(support - centre, dim=-1), labels, ways)
    return lambda queries: (
        -squared_euclidean(F.normalize(queries - centre, dim=-1), means)
    )


class SimpleShot(Baseline):
    """The baseline's features, centred on the training mean, with nothing to fit."""

    replayable = True
    centre: Tensor

    def __init__(
        self, classes: int, image_size: int, backbone: str | nn.Module = "conv4"
    ) -> None:
        super().__init__(classes, image_size, backbone)
        self.register_buffer("centre", torch.zeros(self.classifier.in_features))

    def loss(self, batch: Batch) -> Terms:
        features = self.embed(batch.images)
        # A running mean, like batch norm's, saves a pass over the training images.
        self.centre.lerp_(features.detach().mean(0), 0.05)
        return classification(self.classifier(features), batch.labels)

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        return nearest_unit_mean(support, labels, ways, self.centre)

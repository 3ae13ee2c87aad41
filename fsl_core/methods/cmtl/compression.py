"""CMTL's transfer branch, with the loss of Wang, Liu, Ye and Yu (2020)."""

from collections.abc import Sequence

from torch import Generator, Tensor, nn

from ...distances import cosines
from ...errors import choose
from ...losses import PULLS, Terms, classification, compressed_cosines
from ...samplers import Batch
from ..base import Scorer
from ..baseline import linear_head
from ..baseline_plus import BaselinePlus

# The paper's "traditional softmax" may also mean an ordinary linear classifier.
LOSSES = (*PULLS, "linear")


class TransferBranch(BaselinePlus):
    """Baseline++ with a choice of loss for pre-training and for the head (BL-SSL)."""

    replayable = True

    def __init__(
        self,
        classes: int,
        image_size: int,
        backbone: str | nn.Module = "resnet10",
        pretrain_loss: str = "compression",
        head_loss: str = "compression",
        head_epochs: int = 100,
        head_start: str = "means",
        prediction_scale: float = 30.0,
    ) -> None:
        scale = 30 if classes <= 200 else 10
        super().__init__(classes, image_size, backbone, scale, head_epochs, head_start)
        for loss in (pretrain_loss, head_loss):
            choose("loss", loss, dict.fromkeys(LOSSES))
        self.pretrain_loss = pretrain_loss
        self.head_loss = head_loss
        self.prediction_scale = prediction_scale

    def loss(self, batch: Batch) -> Terms:
        w = self.class_vectors
        features = self.embed(batch.images)
        if self.pretrain_loss == "linear":
            logits = features @ w.T
        else:
            moved = compressed_cosines(w, features, batch.labels, self.pretrain_loss)
            logits = self.cosine_scale * moved
        mean_cosine = (cosines(w, w).sum() - len(w)) / (len(w) * (len(w) - 1))
        terms = classification(logits, batch.labels)
        return terms | {"class_cosine": mean_cosine}

    def head_logits(self, weights: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return 30 * compressed_cosines(weights, features, labels, self.head_loss)

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        if self.head_loss == "linear":
            return linear_head(support, labels, ways, generators, self.head_epochs)
        weights = self.fit(support, labels, ways, generators)
        return lambda queries: self.prediction_scale * cosines(weights, queries)

"""What the methods' losses and predictions share."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Terms = dict[str, Tensor]
"""Scalars by name. Training minimises "loss" and logs the running mean of every entry."""


def classification(scores: Tensor, labels: Tensor) -> Terms:
    """Return the cross-entropy and the accuracy of scores (Q, ways) for labels (Q,)."""
    accuracy = (scores.argmax(-1) == labels).float().mean()
    return {"loss": F.cross_entropy(scores, labels), "accuracy": accuracy}


def mean_prediction(scores: Sequence[Tensor]) -> Tensor:
    """Return the logarithm of the mean of several softmax predictions."""
    return torch.stack(list(scores)).log_softmax(-1).logsumexp(0) - math.log(len(scores))

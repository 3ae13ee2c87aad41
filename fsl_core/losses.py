"""What a method's `loss` returns."""

import torch.nn.functional as F
from torch import Tensor

Terms = dict[str, Tensor]
"""Scalars by name. Training minimises "loss" and logs the running mean of every entry."""


def classification(scores: Tensor, labels: Tensor) -> Terms:
    """Return the cross-entropy and the accuracy of scores (Q, ways) for labels (Q,)."""
    accuracy = (scores.argmax(-1) == labels).float().mean()
    return {"loss": F.cross_entropy(scores, labels), "accuracy": accuracy}

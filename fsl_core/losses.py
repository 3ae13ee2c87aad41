"""The papers' losses, as functions of plain tensors."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .distances import cosines

Terms = dict[str, Tensor]
"""Scalars by name. Training minimises "loss" and logs the mean of every entry."""


def classification(scores: Tensor, labels: Tensor) -> Terms:
    """Return the cross-entropy and the accuracy of scores (Q, ways) for labels (Q,)."""
    accuracy = (scores.argmax(-1) == labels).float().mean()
    return {"loss": F.cross_entropy(scores, labels), "accuracy": accuracy}


def mean_prediction(scores: Sequence[Tensor]) -> Tensor:
    """Return the logarithm of the mean of several softmax predictions."""
    log_probabilities = torch.stack(list(scores)).log_softmax(-1)
    return log_probabilities.logsumexp(0) - math.log(len(scores))


def aggregation_error(bias: Tensor, offsets: Tensor, summed: bool = False) -> Tensor:
    """FAN's term: how far the biases (Q, D) are from the features' offsets."""
    squares = (bias - offsets).square()
    return (squares.sum(-1) if summed else squares.mean(-1)).mean()


def triplet_loss(distances: Tensor, same: Tensor, margin: float, hinge: bool) -> Tensor:
    """WPNet's term: a query should be `margin` nearer its own class than another.

    `distances` (..., Q, S) are squared, and `same` (Q, S) marks each query's own
    class. With `hinge`, a triplet that already has that margin costs nothing.
    """
    # (..., Q, S, S): a query, a support of its class, and a support of another
    violation = distances[..., :, None] - distances[..., None, :] + margin
    is_triplet = same[:, :, None] & ~same[:, None, :]
    if hinge:
        violation = violation.relu()
    # The mean over the true triplets alone.
    return (violation * is_triplet).mean() / is_triplet.to(violation).mean()


def mutual_kl(own: Tensor, other: Tensor) -> Tensor:
    """Return KL(other || own), averaged over queries, from scores (Q, ways).

    Only `own` learns.
    """
    log_p = own.log_softmax(-1)
    log_q = other.detach().log_softmax(-1)
    return F.kl_div(log_p, log_q, reduction="batchmean", log_target=True)


def mutual_loss(scores: Sequence[Tensor], labels: Tensor, kl_weight: float) -> Terms:
    """MCP's loss: each student's cross-entropy, plus its divergence from the other.

    `scores` holds one or two students' (Q, ways).
    """
    entropy = torch.stack([F.cross_entropy(own, labels) for own in scores]).sum()
    if len(scores) == 1:
        return {"loss": entropy}
    first, second = scores
    kl = mutual_kl(first, second) + mutual_kl(second, first)
    return {"loss": entropy + kl_weight * kl, "kl": kl}


# How far a class vector moves towards the true one, given the gap in their cosines.
PULLS = {
    "compression": lambda gap: 3 * gap.abs().detach(),
    "constant": lambda gap: gap.new_ones(gap.shape),
    "softmax": lambda gap: gap.new_zeros(gap.shape),
}


def compressed_cosines(
    weights: Tensor, features: Tensor, labels: Tensor, loss: str
) -> Tensor:
    """CMTL's scores: a feature's cosine with `w_c + a_c w_y`, for its true class y.

    Class vectors (..., ways, D), features (..., B, D) and labels (..., B) give
    (..., B, ways).
    """
    true_class = F.one_hot(labels, weights.shape[-2]).to(features.dtype)
    s = cosines(weights, features)
    s_y = (s * true_class).sum(-1, keepdim=True)
    w_dot_w_y = true_class @ cosines(weights, weights)
    a = PULLS[loss](s_y - s)
    return (s + a * s_y) / (1 + a**2 + 2 * a * w_dot_w_y).clamp_min(1e-12).sqrt()


def self_compression_loss(
    weights: Tensor, features: Tensor, labels: Tensor, scale: float = 30.0
) -> Tensor:
    """CMTL's loss for class vectors (ways, D), features (B, D) and labels (B,)."""
    scores = compressed_cosines(weights, features, labels, "compression")
    return F.cross_entropy(scale * scores, labels)

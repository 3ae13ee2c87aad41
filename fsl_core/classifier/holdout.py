"""Estimate a classifier's accuracy and confidence by holding its own photos out in
turn.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.stats import beta
from torch import Tensor

FOLDS = 5
Adapt = Callable[[Tensor, Tensor, int], Callable[[Tensor], Tensor]]


def _places(labels: Tensor, groups: Tensor | None) -> tuple[Tensor, Tensor]:
    """Number each class's groups from 0.

    Returns each photo's number, and its class's count.
    """
    groups = torch.arange(len(labels)) if groups is None else groups
    places = torch.zeros_like(labels)
    counts = torch.zeros_like(labels)
    for members in (labels == label for label in labels.unique()):
        distinct, places[members] = groups[members].unique(return_inverse=True)
        counts[members] = len(distinct)
    return places, counts


def held_out_scores(
    adapt: Adapt,
    features: Tensor,
    labels: Tensor,
    ways: int,
    groups: Tensor | None = None,
) -> Tensor:
    """Score each photo with a classifier fitted without its group.

    A class of one gets NaN.
    """
    places, counts = _places(labels, groups)
    scores = torch.full((len(labels), ways), torch.nan)
    for fold in range(min(FOLDS, int(counts.max()))):
        # Every class gives up photos in every fold, or those left whole would have an
        # edge. A class with fewer photos than there are folds therefore goes round
        # again.
        out = (counts > 1) & (places % FOLDS == fold % counts)
        if out.any():
            scores[out] = adapt(features[~out], labels[~out], ways)(features[out])
    return scores


def one_photo_scores(
    adapt: Adapt, features: Tensor, labels: Tensor, ways: int, groups: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the scores and labels of larger classes, each cut in turn to a single
    group.

    They stand in for the classes that have only one, and so cannot be held out.
    """
    places, counts = _places(labels, groups)
    larger = labels[counts > 1].unique()
    scores = [features.new_zeros(0, ways)]
    truth = [labels[:0]]
    if (counts == 1).any() and len(larger):
        for turn in range(2 * FOLDS):
            kept, label = divmod(turn, len(larger))
            out = (labels == larger[label]) & (places != kept % counts)
            scores.append(adapt(features[~out], labels[~out], ways)(features[out]))
            truth.append(labels[out])
    return torch.cat(scores), torch.cat(truth)


def accuracy_interval(
    recalls: Sequence[float], counts: Sequence[int]
) -> tuple[float, float]:
    """Return a 95% interval for the final classifier's mean recall over all classes.

    `counts` are each class's independent held-out photos, or 0 if it could not be
    measured.
    """
    sizes = np.array(counts)
    measured = sizes > 0
    if not measured.any():
        return 0.0, 1.0
    sizes = sizes[measured]
    mean = np.array(recalls)[measured].mean()
    # A mean over uneven classes is as noisy as one over this many photos.
    trials = len(sizes) ** 2 / (1 / sizes).sum()
    right = mean * trials
    wrong = (1 - mean) * trials
    low = beta.ppf(0.025, right, wrong + 1) if right else 0  # Clopper and Pearson's
    high = beta.ppf(0.975, right + 1, wrong) if wrong else 1
    # A held-out photo met a classifier with fewer photos. On easy classes, we have seen
    # the error fall a little faster than in proportion to them.
    high = 1 - (1 - high) * ((1 - 1 / np.minimum(sizes, FOLDS)) ** 1.5).mean()
    # The other classes may be all wrong or all right.
    share = measured.mean()
    return float(share * low), math.ceil(100 * (1 - share * (1 - high))) / 100


def best_temperature(
    scores: Tensor, labels: Tensor, weights: Tensor | None = None
) -> float:
    """Return the divisor at which the held-out photos' mean confidence is their
    accuracy.
    """
    count = len(scores)
    weights = torch.ones(count) / count if weights is None else weights / weights.sum()
    accuracy = weights @ (scores.argmax(1) == labels).float()
    # After Platt: n right answers in a row support a confidence of only (n + 1) / (n +
    # 2).
    target = (count * accuracy + 1) / (count + 2)
    candidates = (
        scores.std(1).mean().clamp_min(1e-9) * torch.logspace(-3, 2, 201).double()
    )

    def shortfall(temperature: float) -> float:
        confidence = weights @ (scores / temperature).softmax(1).amax(1).float()
        return float(target - confidence)

    # Confidence falls as the temperature rises, so a binary search finds the crossing.
    ladder = candidates.tolist()
    above = bisect_left(ladder, 0.0, key=shortfall)
    return min(ladder[max(above - 1, 0) : above + 1], key=lambda t: abs(shortfall(t)))

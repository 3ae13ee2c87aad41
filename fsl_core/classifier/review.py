"""What a few labelled photos can tell about a classifier fitted to them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import binomtest
from torch import Tensor

FOLDS = 5
Adapt = Callable[[Tensor, Tensor, int], Callable[[Tensor], Tensor]]


def thumbnails(pixels: Sequence[np.ndarray]) -> Tensor:
    """Return 16 x 16 versions of pictures, as rows."""
    images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2).float()
    return F.adaptive_avg_pool2d(images, 16).flatten(2)


def duplicate_pairs(small: Tensor) -> list[tuple[int, int]]:
    """Return the pairs of thumbnails that differ by under 6% of the contrast within either."""
    contrast = (small - small.mean(2, keepdim=True)).flatten(1).norm(dim=1)
    rows, pairs = small.flatten(1).double(), []
    for start in range(0, len(rows), 256):
        part = slice(start, start + 256)
        limit = 0.06 * torch.minimum(contrast[part, None], contrast) + 0.01
        close = (torch.cdist(rows[part], rows) <= limit).triu(start + 1).nonzero()
        pairs += [(start + first, second) for first, second in close.tolist()]
    return pairs


def held_out_scores(adapt: Adapt, features: Tensor, labels: Tensor, ways: int) -> Tensor:
    """Score each photo with a classifier fitted without it. A class's only photo gets NaN."""
    sizes, order = labels.bincount(minlength=ways), labels.argsort(stable=True)
    # Dealing the photos out class by class takes from every class evenly.
    fold = torch.where(sizes[labels] > 1, order.argsort() % FOLDS, -1)
    scores = torch.full((len(labels), ways), torch.nan)
    for out in (fold == number for number in range(FOLDS)):
        if out.any():
            scores[out] = adapt(features[~out], labels[~out], ways)(features[out])
    return scores


def accuracy_interval(right: int, sizes: Sequence[int]) -> tuple[float, float]:
    """Return a 95% interval for the final classifier, from held-out classes of these sizes.

    It is Clopper and Pearson's, in which each photo counts once. But a held-out photo met a
    classifier with fewer photos, so the upper end lets the error fall in that proportion.
    """
    low, high = binomtest(right, sum(sizes)).proportion_ci()
    share = np.average([1 - 1 / min(size, FOLDS) for size in sizes], weights=sizes)
    return float(low), float(1 - share * (1 - high))


def best_temperature(scores: Tensor, labels: Tensor) -> float:
    """Return the divisor that turns held-out scores into the likeliest probabilities."""
    count, ways = scores.shape
    # After Platt: n right answers in a row support a confidence of only (n + 1) / (n + 2).
    doubt = ways / (ways - 1) / (count + 2)
    candidates = scores.std(1).mean().clamp_min(1e-9) * torch.logspace(-2, 2, 161).double()
    losses = [F.cross_entropy(scores / t, labels, label_smoothing=doubt) for t in candidates]
    return float(candidates[torch.stack(losses).argmin()])


@dataclass(frozen=True)
class Review:
    """Held-out results. `confusions[true][given]` counts photos, and the rest name them."""

    classes: list[str]
    sizes: list[int]
    confusions: list[list[int]]
    duplicates: list[list[str]]
    suspects: list[list[str]]

    @property
    def count(self) -> int:
        """How many photos were held out in turn."""
        return int(np.sum(self.confusions))

    @property
    def accuracy(self) -> float:
        """The share of them that were labelled rightly; NaN if there were none."""
        return float(np.trace(self.confusions) / self.count) if self.count else float("nan")

    @property
    def interval(self) -> tuple[float, float]:
        """The accuracy's 95% interval."""
        right, sizes = int(np.trace(self.confusions)), list(filter(None, map(sum, self.confusions)))
        return accuracy_interval(right, sizes) if sizes else (0.0, 1.0)

    def _class_line(self, c: int) -> str:
        row, size = self.confusions[c], self.sizes[c]
        start = f"  {self.classes[c]} ({size} photo{'s' * (size > 1)}): "
        if not sum(row):
            return start + "not measured; it needs two different photos"
        wrong = Counter({name: n for name, n in zip(self.classes, row, strict=True) if n})
        del wrong[self.classes[c]]
        taken = "".join(f", {n} taken for {name}" for name, n in wrong.most_common())
        return f"{start}{row[c]} of {sum(row)} right ({row[c] / sum(row):.0%}){taken}"

    def __str__(self) -> str:
        low, high = self.interval
        lines = [
            f"Held-out accuracy: {self.accuracy:.0%} (95% interval {low:.0%} to {high:.0%}), "
            f"from {self.count} photos."
            if self.count
            else "Held-out accuracy: not measured, since no class has two different photos.",
            "Recall and confusions:",
            *map(self._class_line, range(len(self.classes))),
        ]
        lines += [f"Duplicates: {first} and {second}" for first, second in self.duplicates]
        lines += [f"Probably mislabelled: {name} looks like {c}" for name, c in self.suspects]
        return "\n".join(lines)


def review(
    scores: Tensor,
    labels: Tensor,
    names: Sequence[str],
    classes: Sequence[str],
    sizes: list[int],
    duplicates: list[list[str]],
) -> Review:
    """Sum up held-out log-probabilities (n, ways) of the named photos."""
    ways, given = len(classes), scores.argmax(1)
    confusions = (ways * labels + given).bincount(minlength=ways**2).view(ways, ways)
    odds = (scores.amax(1) - scores.gather(1, labels[:, None])[:, 0]).exp()
    doubted = [i for i in odds.argsort(descending=True).tolist() if odds[i] > 30]
    suspects = [[names[i], classes[int(given[i])]] for i in doubted]
    return Review(list(classes), sizes, confusions.tolist(), duplicates, suspects)

"""What a few labelled photos can tell about a classifier fitted to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .holdout import (
    Adapt,
    accuracy_interval,
    best_temperature,
    held_out_scores,
    one_photo_scores,
)
from .support import Support

MOST_NAMED = 10


@dataclass(frozen=True)
class Review:
    """Held-out results.

    `confusions[true][given]` counts photos, and the rest name them. `independent`
    counts each class's held-out photos with near copies taken as one.
    `one_photo_recall` is what larger classes got when they were cut to one photo.
    """

    classes: list[str]
    sizes: list[int]
    confusions: list[list[int]]
    duplicates: list[list[str]]
    suspects: list[list[str]]
    near_copies: list[list[str]] = field(default_factory=list)
    independent: list[int] = field(default_factory=list)
    one_photo_recall: float | None = None

    @property
    def count(self) -> int:
        """How many photos were held out in turn."""
        return int(np.sum(self.confusions))

    @property
    def recalls(self) -> list[float]:
        """The share of each class's photos that were labelled rightly; NaN if none was
        held out.
        """
        return [
            row[c] / sum(row) if sum(row) else np.nan
            for c, row in enumerate(self.confusions)
        ]

    @property
    def accuracy(self) -> float:
        """The mean recall over all classes; NaN if nothing could be measured."""
        if not self.count:
            return np.nan
        if self.one_photo_recall is None:
            return float(np.nanmean(self.recalls))
        return float(np.nan_to_num(self.recalls, nan=self.one_photo_recall).mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The accuracy's 95% interval."""
        return accuracy_interval(
            self.recalls, self.independent or list(map(sum, self.confusions))
        )

    def _class_line(self, c: int) -> str:
        row = self.confusions[c]
        size = self.sizes[c]
        start = f"  {self.classes[c]} ({size} photo{'s' * (size > 1)}): "
        if not sum(row):
            return start + "not measured; it needs two different photos"
        wrong = Counter(
            {name: n for name, n in zip(self.classes, row, strict=True) if n}
        )
        del wrong[self.classes[c]]
        taken = "".join(f", {n} taken for {name}" for name, n in wrong.most_common())
        return f"{start}{row[c]} of {sum(row)} right ({row[c] / sum(row):.0%}){taken}"

    def _headline(self) -> str:
        if not self.count:
            return "Held-out accuracy: not measured, as no class has two photos."
        low, high = self.interval
        line = (
            f"Held-out accuracy: {self.accuracy:.0%} (95% interval {low:.0%} to "
            f"{high:.0%}), from {self.count} photos."
        )
        if self.one_photo_recall is not None:
            line += (
                " For a class that was not measured, it assumes the "
                f"{self.one_photo_recall:.0%} that the others got from one photo."
            )
        return line

    def __str__(self) -> str:
        lines = [self._headline(), "Recall and confusions:"]
        lines += map(self._class_line, range(len(self.classes)))
        lines += _some(
            [f"Duplicates: {' and '.join(pair)}" for pair in self.duplicates]
        )
        groups = (", ".join(_some(names)) for names in self.near_copies)
        lines += _some([f"Near copies, held out together: {names}" for names in groups])
        lines += [
            f"Probably mislabelled: {name} looks like {c}" for name, c in self.suspects
        ]
        return "\n".join(lines)


def _some(items: list[str]) -> list[str]:
    rest = len(items) - MOST_NAMED
    return items if rest <= 0 else [*items[:MOST_NAMED], f"and {rest} more"]


def _suspects(logits: Tensor, labels: Tensor) -> list[int]:
    """Return the rows whose own class is 30 times less likely than another, worst
    first.
    """
    odds = (logits.amax(1) - logits.gather(1, labels[:, None])[:, 0]).exp()
    return [row for row in odds.argsort(descending=True).tolist() if odds[row] > 30]


def review(
    adapt: Adapt, support: Support, classes: Sequence[str]
) -> tuple[Review, float]:
    """Hold the photos out in turn.

    Returns what that shows, and the best temperature.
    """
    ways = len(classes)
    labels = support.labels
    groups = support.groups
    sizes = labels.bincount(minlength=ways)
    scores = held_out_scores(adapt, support.features, labels, ways, groups)
    rows = (~scores.isnan().any(1)).nonzero()[:, 0]
    scores = scores[rows]
    truth = labels[rows]
    cut_scores, cut_truth = one_photo_scores(
        adapt, support.features, labels, ways, groups
    )

    temperature = 1.0
    if len(rows):
        # Every class weighs the same. The cut ones share the weight of those they stand
        # in for.
        stand_in = (ways - len(truth.unique())) / max(1, len(cut_truth))
        weights = torch.cat([1 / sizes[truth], torch.full((len(cut_truth),), stand_in)])
        both = torch.cat([scores, cut_scores]), torch.cat([truth, cut_truth])
        temperature = best_temperature(*both, weights)

    given = scores.argmax(1)
    doubted = _suspects(scores / temperature, truth)
    shared = (groups.bincount() > 1).nonzero()[:, 0]
    cut_right = (cut_scores.argmax(1) == cut_truth).float()
    found = Review(
        classes=list(classes),
        sizes=sizes.tolist(),
        confusions=(ways * truth + given)
        .bincount(minlength=ways**2)
        .view(ways, ways)
        .tolist(),
        duplicates=support.duplicates,
        suspects=[[support.names[rows[i]], classes[int(given[i])]] for i in doubted],
        near_copies=[
            [support.names[i] for i in (groups == g).nonzero()[:, 0]] for g in shared
        ],
        independent=[len(groups[rows][truth == c].unique()) for c in range(ways)],
        one_photo_recall=float(cut_right.mean()) if len(cut_right) else None,
    )
    return found, temperature

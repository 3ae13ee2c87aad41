"""Judge a claim from the records, by one rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ..results import Estimate
from ..runner.records import Record
from . import evidence
from .claims import Claim, Comparison
from .evidence import SHOTS, Seeds, paired, seeds_of
from .published import PUBLISHED

SUPPORTED = "supported"
NOT_SUPPORTED = "not supported"
INCONCLUSIVE = "inconclusive"
NOT_TESTED = "not tested at the paper's scale"
SEEDS_NEEDED = 3
# A control may fall this many points short of its published accuracy.
CONTROL_SLACK = 2.0

Measure = Callable[[Seeds, Seeds, int], Estimate]
# What a claim can be about besides accuracy, and at which shot counts.
MEASURES: dict[str, tuple[Measure, tuple[int, ...]]] = {
    "ra": (evidence.ra_fall, SHOTS),
    "gap": (evidence.gap_fall, (1,)),
    "work": (evidence.work_saved, SHOTS),
}


def direction_verdict(gains: Sequence[Estimate], tie: float = 0.0) -> str:
    """Is the model ahead at every shot count, or else behind by less than `tie`?"""
    if any(gain.mean + gain.ci95 < -tie for gain in gains):
        return NOT_SUPPORTED
    if all(gain.mean - gain.ci95 > -tie for gain in gains):
        return SUPPORTED
    return INCONCLUSIVE


def size_verdict(gains: Sequence[Estimate], sizes: Sequence[float]) -> str:
    """Does every interval reach the claimed size, and exclude half of it?"""
    cases = list(zip(gains, sizes, strict=True))
    if any(gain.mean + gain.ci95 < size for gain, size in cases):
        return NOT_SUPPORTED
    if all(gain.mean - gain.ci95 > size / 2 for gain, size in cases):
        return SUPPORTED
    return INCONCLUSIVE


@dataclass(frozen=True)
class Finding:
    """What one comparison measured: for each shot count, the gain over the closest
    rival. `lacks` says why it can give no verdict, if it cannot.
    """

    claim: Claim
    comparison: Comparison
    gains: dict[int, Estimate]
    records: list[Record]
    seeds: int
    lacks: str

    @property
    def direction(self) -> str:
        """The verdict on who is ahead. A claimed accuracy has none."""
        if self.claim.absolute:
            return ""
        if self.lacks:
            return NOT_TESTED
        return direction_verdict(list(self.gains.values()), self.claim.tie / 100)

    @property
    def size(self) -> str:
        """The verdict on the figure that the paper names, if it names one."""
        if self.claim.size is None:
            return ""
        if self.lacks or self.records[0].recipe.data not in self.claim.size_on:
            return NOT_TESTED
        sizes = [points / 100 for points in self.claim.size]
        return size_verdict(list(self.gains.values()), sizes)


def _is_weak(model: str, setting: str) -> bool:
    """Return whether a control falls well short of its published accuracy."""
    if (model, setting) not in PUBLISHED:
        return False
    quoted = PUBLISHED[model, setting].accuracy
    ours = [100 * seeds_of(model, setting, k).accuracy(k).mean for k in SHOTS]
    return any(a < b - CONTROL_SLACK for a, b in zip(ours, quoted, strict=True))


def _lacks(claim: Claim, comparison: Comparison, seeds: int) -> str:
    if claim.measure == "work":
        return ""  # A count needs no seeds, and no accuracy.
    if claim.absolute and not comparison.setting.endswith("-paper"):
        return "not the paper's network and training"
    if seeds < SEEDS_NEEDED:
        return "too few seeds"
    if any(_is_weak(model, comparison.setting) for model in comparison.behind):
        return "a control is short of its published accuracy"
    return ""


def _measure(claim: Claim, comparison: Comparison) -> Finding | None:
    """Return what a comparison shows, or None if it lacks a record."""
    accuracy = partial(evidence.accuracy_gain, targets=claim.targets)
    measure, shot_counts = MEASURES.get(claim.measure, (accuracy, SHOTS))
    models = comparison.ahead, *comparison.behind
    gains = {}
    records = []
    seeds = []
    for shots in shot_counts:
        ours, *rivals = paired(
            *(seeds_of(m, comparison.setting, shots) for m in models)
        )
        if not ours.records:
            return None
        if claim.absolute:
            gains[shots] = ours.accuracy(shots, claim.targets)
        else:
            ranked = sorted(measure(ours, rival, shots) for rival in rivals)
            # A claim of second place may lose to one rival.
            gains[shots] = ranked[1 if claim.measure == "second" else 0]
        records += [r for model in (ours, *rivals) for r in model.records.values()]
        seeds.append(len(ours.records))
    lacks = _lacks(claim, comparison, min(seeds))
    return Finding(claim, comparison, gains, records, min(seeds), lacks)


def judge(claim: Claim) -> Finding | None:
    """Return the nearest comparison to the paper that gives a verdict, or else the
    nearest that has records.
    """
    measured = (_measure(claim, comparison) for comparison in claim.comparisons)
    findings = [finding for finding in measured if finding]
    judged = [finding for finding in findings if not finding.lacks]
    return next(iter(judged or findings), None)

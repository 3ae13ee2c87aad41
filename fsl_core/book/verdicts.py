"""Judge a claim from the records, by one rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats

from ..backbones import output_shape
from ..experiments.experiment import Experiment, earlier_experiments
from ..experiments.models import MAIN, SAME_WORK
from ..experiments.table import EXPERIMENTS
from ..results import Estimate, Result, paired_difference
from ..runner.records import Record, is_recorded, recorded
from ..runner.seeds import over_seeds
from .claims import CIFAR, CLAIMS, Claim

SHOTS = (1, 5)
VERDICTS = ("supported", "not supported", "inconclusive", "not yet run")
WPNET_EXTRA_WORK = 0.013


@dataclass(frozen=True)
class Side:
    """One model's records in one setting, a record for each seed."""

    records: Sequence[Record]
    variant: str = "default"

    def results(self, shots: int, targets: Sequence[str]) -> list[list[Result]]:
        """Return, for each tested data set, the 5-way result of every seed."""
        by_data: dict[str, list[Result]] = {}
        for record in self.records:
            pairs = map(
                Result.from_json, record["diagnostics"].get("transform_pairs", ())
            )
            for r in (*record.results, *pairs):
                shape = r.protocol.ways, r.protocol.shots, r.variant
                if shape == (5, shots, self.variant) and r.data.startswith(
                    tuple(targets) or ""
                ):
                    by_data.setdefault(r.data, []).append(r)
        return list(by_data.values())


@dataclass(frozen=True)
class Finding:
    """A claim's gain and closest rival for each shot count; `records` is empty if not
    yet run.
    """

    claim: Claim
    gains: dict[int, tuple[Estimate, str]]
    records: list[Record]
    experiments: list[str]
    seeds: int = 0

    @property
    def verdict(self) -> str:
        """Supported, not supported, inconclusive or not yet run."""
        if not self.gains:
            return "not yet run"
        sizes = dict(zip(SHOTS, self.claim.size, strict=True))
        return verdict(
            [(gain, sizes[shots] / 100) for shots, (gain, _) in self.gains.items()]
        )


def verdict(cases: Sequence[tuple[Estimate, float]]) -> str:
    """Judge measured gains, each beside the size that was claimed for it."""
    if any(gain.mean + gain.ci95 < size for gain, size in cases):
        return "not supported"
    return (
        "supported"
        if all(gain.mean > gain.ci95 for gain, _ in cases)
        else "inconclusive"
    )


@cache
def experiments() -> dict[str, Experiment]:
    """Return every experiment that the book can show, by name."""
    return {
        experiment.name: experiment
        for experiment in (*EXPERIMENTS, *earlier_experiments())
    }


def experiment_name(model: str, setting: str) -> str:
    """Join the two: "fan" in "v0.1/cub-sample" is "v0.1/fan-cub-sample"."""
    version, slash, rest = setting.rpartition("/")
    return f"{version}{slash}{model}-{rest}".strip("-")


def names(model: str, setting: str, shots: int) -> list[str]:
    """Return the experiments that test a model in a setting at a shot count."""
    version, _, name = setting.rpartition("/")
    wanted = version, model.partition(":")[0], name
    matching = (
        e for e in experiments().values() if (e.version, e.model, e.setting) == wanted
    )
    return [e.name for e in matching if e.shots in (None, shots)]


def side(model: str, setting: str, shots: int) -> Side:
    """Return those of a model's records that exist."""
    found = [n for n in names(model, setting, shots) if is_recorded(n)]
    return Side(
        [recorded(name) for name in found], model.partition(":")[2] or "default"
    )


def pooled_margin(groups: Sequence[Sequence[float]]) -> float:
    """Return the 95% margin of one value, from the spread within groups of repeats."""
    freedom = sum(len(group) - 1 for group in groups if group)
    squares = sum(len(group) * np.var(group) for group in groups if group)
    return (
        float(stats.t.ppf(0.975, freedom) * np.sqrt(squares / freedom))
        if freedom
        else np.inf
    )


@cache
def seed_margin(shots: int) -> float:
    """Return how far one run's accuracy can be off through its training seed alone."""
    groups = [side(model, CIFAR, shots).records for model in MAIN | SAME_WORK]
    return pooled_margin(
        [[r.result(shots).accuracy for r in group] for group in groups]
    )


def accuracy_gain(
    first: Side, second: Side | None, shots: int, targets: Sequence[str]
) -> Estimate:
    """Return the paired gain, with an interval for both the test episodes and the
    training seed.
    """
    theirs = second.results(shots, targets) if second else None
    # Few seeds may agree by chance, so the margin is at least what all the models'
    # seeds show.
    margin = seed_margin(shots) * np.sqrt(2 if second else 1)
    return over_seeds(first.results(shots, targets), theirs, margin)


def _ra(record: Record, shots: int) -> Estimate:
    found = record["diagnostics"]["ra"][str(shots)]
    return Estimate(found["mean"], found["ci95"])


def _ra_fall(first: Side, second: Side, shots: int) -> Estimate:
    a, b = (np.array([_ra(r, shots) for r in s.records]) for s in (first, second))
    count = min(len(a), len(b))
    ratios = a[:count, 0] / b[:count, 0]
    episodes = ratios.mean() * np.hypot(a[0, 1] / a[0, 0], b[0, 1] / b[0, 0])
    repeats = (side(model, CIFAR, shots).records for model in ("protonet", "fan"))
    margin = pooled_margin(
        [[np.log(_ra(r, shots)[0]) for r in group] for group in repeats]
    )
    seeds = ratios.mean() * margin * np.sqrt(2 / count)
    return Estimate(1 - ratios.mean(), np.hypot(episodes, seeds))


def _gap_fall(first: Side, second: Side, shots: int) -> Estimate:
    a, b = (s.records[0]["diagnostics"]["train_gap"] for s in (first, second))
    train, val = (
        paired_difference(*map(Result.from_json, (b[s], a[s])))
        for s in ("train", "val")
    )
    width = np.linalg.norm([train.ci95, val.ci95, np.sqrt(2) * seed_margin(shots)])
    return Estimate(train.mean - val.mean, float(width))


def _work_to_spare(first: Side, second: Side, shots: int) -> Estimate:
    ours, theirs = (s.records[0] for s in (first, second))
    recipe = ours.recipe
    stage = ours.recipe.stages[0]
    width = output_shape(recipe.build(1).backbone, recipe.image_size).numel()
    # Records count matrix products alone. Add three distances between all pairs of
    # supports, at three operations a coordinate, and twice as much again for their
    # gradients.
    distances = 3 * 3 * 3 * (stage.ways * stage.shots) ** 2 * width
    extra = (ours["operations_per_step"] + distances) / theirs[
        "operations_per_step"
    ] - 1
    return Estimate(WPNET_EXTRA_WORK - extra, 0)


def _more_weights(first: Side, second: Side, shots: int) -> Estimate:
    return Estimate(
        first.records[0]["parameters"] / second.records[0]["parameters"] - 1, 0
    )


# What a claim can be about besides accuracy, with the shot counts at which it is
# measured.
MEASURES: dict[str, tuple[Callable[[Side, Side, int], Estimate], tuple[int, ...]]] = {
    "ra": (_ra_fall, SHOTS),
    "gap": (_gap_fall, (1,)),
    "work": (_work_to_spare, SHOTS),
    "weights": (_more_weights, SHOTS),
}


def judge(claim: Claim) -> Finding:
    """Measure a claim against its closest rival, or the next closest if it claims
    second place.
    """
    models = (claim.ahead, *claim.behind)
    gains = {}
    records = []
    needed = list(
        dict.fromkeys(
            n for m in models for k in SHOTS for n in names(m, claim.setting, k)
        )
    )
    measure, shot_counts = MEASURES.get(claim.measure, (None, SHOTS))
    for shots in shot_counts:
        first, *others = sides = [side(model, claim.setting, shots) for model in models]
        if not all(each.records for each in sides):
            return Finding(claim, {}, [], needed)
        records += [record for each in sides for record in each.records]
        found = [
            measure(first, other, shots)
            if measure
            else accuracy_gain(first, other, shots, claim.targets)
            for other in others
        ] or [accuracy_gain(first, None, shots, claim.targets)]
        ranked = sorted(zip(found, claim.behind or [""], strict=True))
        gains[shots] = ranked[claim.measure == "second"]
    return Finding(
        claim, gains, records, needed, min(len(each.records) for each in sides)
    )


def numbered(paper: str) -> dict[int, Finding]:
    """Judge one paper's claims. Each keeps its number among all the book's claims."""
    return {
        n: judge(claim) for n, claim in enumerate(CLAIMS, 1) if claim.paper == paper
    }

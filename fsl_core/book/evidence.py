"""Find a model's records, and measure one model against another over their seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..backbones import output_shape
from ..experiments.experiment import Experiment, earlier_experiments
from ..experiments.table import EXPERIMENTS
from ..results import Estimate, Result, paired_difference
from ..runner.records import Record, is_recorded, recorded
from ..runner.seeds import over_seeds, seed_interval

SHOTS = (1, 5)


@dataclass(frozen=True)
class Seeds:
    """One model's records in one setting, by seed. `variant` picks a part of it."""

    records: dict[int, Record]
    variant: str = "default"

    def only(self, seeds: Sequence[int]) -> "Seeds":
        """Return the records of these seeds, in this order."""
        return Seeds({seed: self.records[seed] for seed in seeds}, self.variant)

    def results(self, shots: int, targets: Sequence[str] = ()) -> list[list[Result]]:
        """Return, for each tested data set, the 5-way result of every seed."""
        by_data: dict[str, list[Result]] = {}
        for record in self.records.values():
            for result in record.results:
                kind = result.protocol.ways, result.protocol.shots, result.variant
                wanted = not targets or result.data.startswith(tuple(targets))
                if wanted and kind == (5, shots, self.variant):
                    by_data.setdefault(result.data, []).append(result)
        return list(by_data.values())

    def accuracy(self, shots: int, targets: Sequence[str] = ()) -> Estimate:
        """Return the mean accuracy over the seeds and the tested data sets."""
        return over_seeds(self.results(shots, targets))


@cache
def experiments() -> dict[str, Experiment]:
    """Return every experiment that the book can show, by name."""
    return {each.name: each for each in (*EXPERIMENTS, *earlier_experiments())}


def planned(model: str, setting: str, shots: int) -> list[Experiment]:
    """Return the experiments that test a model in a setting at a shot count."""
    version, _, name = setting.rpartition("/")
    wanted = version, model.partition(":")[0], name
    return [
        each
        for each in experiments().values()
        if (each.version, each.model, each.setting) == wanted
        and each.shots in (None, shots)
    ]


def seeds_of(model: str, setting: str, shots: int = 1) -> Seeds:
    """Return those of a model's records that exist."""
    records = {
        each.seed: recorded(each.name)
        for each in planned(model, setting, shots)
        if is_recorded(each.name)
    }
    return Seeds(records, model.partition(":")[2] or "default")


def paired(*models: Seeds) -> list[Seeds]:
    """Return the models with just those seeds that all of them have."""
    shared = set.intersection(*(set(model.records) for model in models))
    return [model.only(sorted(shared)) for model in models]


def accuracy_gain(
    first: Seeds, second: Seeds, shots: int, targets: Sequence[str] = ()
) -> Estimate:
    """Return how far `first` is ahead, seed by seed and episode by episode."""
    first, second = paired(first, second)
    return over_seeds(first.results(shots, targets), second.results(shots, targets))


def _over_pairs(estimates: Sequence[Estimate]) -> Estimate:
    """Average one estimate a seed, and add the seeds' spread to their own interval."""
    means, widths = np.transpose(estimates)
    return Estimate(means.mean(), np.hypot(widths.mean(), seed_interval(means)))


def ra_fall(first: Seeds, second: Seeds, shots: int) -> Estimate:
    """Return by what share `first` has a lower Ra."""
    falls = []
    for seed, record in first.records.items():
        ours = record["diagnostics"]["ra"][str(shots)]
        theirs = second.records[seed]["diagnostics"]["ra"][str(shots)]
        ratio = ours["mean"] / theirs["mean"]
        errors = [ra["ci95"] / ra["mean"] for ra in (ours, theirs)]
        falls.append(Estimate(1 - ratio, ratio * np.hypot(*errors)))
    return _over_pairs(falls)


def gap_fall(first: Seeds, second: Seeds, shots: int) -> Estimate:
    """Return how much less `first` is ahead on training classes than on new ones."""
    falls = []
    for seed, record in first.records.items():
        ours = record["diagnostics"]["train_gap"]
        theirs = second.records[seed]["diagnostics"]["train_gap"]
        train, val = (
            paired_difference(Result.from_json(ours[s]), Result.from_json(theirs[s]))
            for s in ("train", "val")
        )
        falls.append(Estimate(val.mean - train.mean, np.hypot(val.ci95, train.ci95)))
    return _over_pairs(falls)


def work_saved(first: Seeds, second: Seeds, shots: int) -> Estimate:
    """Return by what share WPNet's training step has fewer operations."""
    ours, theirs = (next(iter(model.records.values())) for model in (first, second))
    recipe = ours.recipe
    stage = recipe.stages[-1]
    length = output_shape(recipe.build(1).backbone, recipe.image_size).numel()
    # Records count matrix products alone. Add three distances between classmates, at
    # three operations a coordinate, and twice as much again for their gradients.
    pairs = stage.splits * stage.ways * stage.shots**2
    work = ours["operations_per_step"] + 3 * 3 * 3 * pairs * length
    return Estimate(1 - work / theirs["operations_per_step"], 0)

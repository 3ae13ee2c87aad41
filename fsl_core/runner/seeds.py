"""An interval that allows for the luck of training as well as that of the test
episodes.
"""

from collections.abc import Sequence

import numpy as np

from ..results import Estimate, Result, mean_and_interval, paired_difference


def seed_interval(values: np.ndarray) -> float:
    """Return the 95% half-width of a mean over seeds, by Student's t.

    One seed gives 0.
    """
    from scipy import stats  # It takes a second to load.

    if len(values) < 2:
        return 0.0
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def over_seeds(
    first: Sequence[Sequence[Result]],
    second: Sequence[Sequence[Result]] | None = None,
) -> Estimate:
    """Return a model's mean accuracy, or its gain over a second, with a 95% interval.

    Each model has a list of results for each data set, with one result a seed, in one
    order.
    """
    tables = []  # for each data set, (seeds, episodes)
    for number, ours in enumerate(first):
        if second is None:
            tables.append(np.array([result.per_episode for result in ours]))
            continue
        pairs = list(zip(ours, second[number], strict=False))
        for pair in pairs:
            paired_difference(*pair)  # It refuses results from different episodes.
        tables.append(np.array([a.per_episode - b.per_episode for a, b in pairs]))
    widths = [mean_and_interval(table.mean(0)).ci95 for table in tables]
    episodes = np.linalg.norm(widths) / len(widths)
    by_seed = np.mean([table.mean(1) for table in tables], axis=0)
    seeds = seed_interval(by_seed)
    return Estimate(float(by_seed.mean()), float(np.hypot(episodes, seeds)))

"""The rule by which a claim is judged, on records that are made up to test it."""

import itertools

import numpy as np
import pytest
from scipy import stats

from fsl_core import Protocol, Record, Result, make_recipe
from fsl_core.book import evidence, verdicts
from fsl_core.book.claims import CIFAR, CLAIMS, FULL, MINI, Claim, against, alone
from fsl_core.book.evidence import Seeds, planned
from fsl_core.book.published import PUBLISHED
from fsl_core.book.verdicts import INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTED, SUPPORTED
from fsl_core.results import Estimate

EVERY_CLAIM = [claim for claims in CLAIMS.values() for claim in claims]


def record(percent, data="miniimagenet"):
    """Return a run with this accuracy in every episode, at 1 and 5 shots."""
    results = []
    for shots, accuracy in zip((1, 5), np.broadcast_to(percent, 2), strict=True):
        protocol = Protocol(shots=shots, queries=200, episodes=2)
        correct = np.full(2, round(10 * accuracy))
        results.append(Result("d", "", "default", protocol, "same", 0, correct))
    config = make_recipe("protonet", data).to_json()
    return Record({"results": [r.to_json() for r in results], "config": config})


@pytest.fixture
def judge(monkeypatch):
    """Judge a claim on {(model, setting): one accuracy for each seed}."""

    def judge(claim, runs):
        def seeds_of(model, setting, shots=1):
            data = setting.removesuffix("-paper")
            accuracies = runs.get((model, setting), [])
            return Seeds({s: record(a, data) for s, a in enumerate(accuracies)})

        monkeypatch.setattr(verdicts, "seeds_of", seeds_of)
        return verdicts.judge(claim)

    return judge


AHEAD = Claim("c", "", against("new", "protonet", MINI, CIFAR), size=(5, 5))
GOOD_CONTROL = [70, 71, 72]


@pytest.mark.parametrize(
    ("accuracies", "direction", "size"),
    [
        ([75, 76.1, 77], SUPPORTED, SUPPORTED),
        ([71, 72.1, 73], SUPPORTED, NOT_SUPPORTED),
        ([69, 70.1, 71], NOT_SUPPORTED, NOT_SUPPORTED),
        ([70.5, 70.5, 72], INCONCLUSIVE, NOT_SUPPORTED),
        ([73, 76, 79], SUPPORTED, INCONCLUSIVE),
        ([60, 61], NOT_TESTED, NOT_TESTED),
    ],
)
def test_direction_and_size_are_judged_apart(judge, accuracies, direction, size):
    found = judge(AHEAD, {("new", MINI): accuracies, ("protonet", MINI): GOOD_CONTROL})
    assert (found.direction, found.size) == (direction, size)


@pytest.mark.parametrize(
    ("five_shot", "verdict"), [(66.3, SUPPORTED), (66.1, NOT_TESTED)]
)
def test_a_weak_control_gives_no_verdict(judge, five_shot, verdict):
    runs = {("new", MINI): [80] * 3, ("protonet", MINI): [(50, five_shot)] * 3}
    assert judge(AHEAD, runs).direction == verdict


def test_other_data_can_judge_the_direction_but_not_the_size(judge):
    runs = {("new", MINI): [60], ("protonet", MINI): GOOD_CONTROL}
    runs |= {("new", CIFAR): [73] * 3, ("protonet", CIFAR): [72] * 3}
    found = judge(AHEAD, runs)
    assert (found.comparison.setting, found.seeds) == (CIFAR, 3)
    assert (found.direction, found.size) == (SUPPORTED, NOT_TESTED)


def test_an_accuracy_is_judged_only_at_the_papers_scale(judge):
    claim = Claim("c", "", alone("new", FULL, MINI), size=(60, 60))
    assert judge(claim, {}) is None
    assert judge(claim, {("new", MINI): [50] * 3}).size == NOT_TESTED
    assert judge(claim, {("new", FULL): [50] * 3}).size == NOT_SUPPORTED


def test_the_closest_rival_counts_unless_second_place_is_claimed(judge):
    runs = {("new", MINI): [60] * 3, ("a", MINI): [55] * 3, ("b", MINI): [62] * 3}
    rivals = against("new", "a b", MINI)
    assert judge(Claim("c", "", rivals), runs).direction == NOT_SUPPORTED
    second = Claim("c", "", rivals, measure="second")
    assert judge(second, runs).direction == SUPPORTED


def test_a_claim_of_being_no_worse_allows_a_tie():
    level = [Estimate(-0.002, 0.004)]
    assert verdicts.direction_verdict(level) == INCONCLUSIVE
    assert verdicts.direction_verdict(level, tie=0.01) == SUPPORTED


def test_the_interval_is_students_on_differences_of_the_same_seed():
    first = Seeds({0: record(51), 1: record(63), 2: record(42), 3: record(99)})
    second = Seeds({2: record(40), 0: record(50), 1: record(60)})
    expected = stats.ttest_rel([51, 63, 42], [50, 60, 40]).confidence_interval()
    gain = evidence.accuracy_gain(first, second, shots=1)
    ends = 100 * (gain.mean - gain.ci95), 100 * (gain.mean + gain.ci95)
    assert ends == pytest.approx(expected)


def test_each_claim_has_its_own_label():
    assert len({claim.label for claim in EVERY_CLAIM}) == len(EVERY_CLAIM)


def test_every_comparison_has_experiments_on_the_same_episodes():
    for claim, shots in itertools.product(EVERY_CLAIM, (1, 5)):
        for comparison in claim.comparisons:
            tests = set()
            for model in (comparison.ahead, *comparison.behind):
                experiments = planned(model, comparison.setting, shots)
                assert experiments, (model, comparison)
                recipe = experiments[0].recipe
                named = claim.targets or ""
                targets = tuple(t for t in recipe.targets if t.startswith(named))
                tests |= {
                    (recipe.data, targets, recipe.image_size, test)
                    for test in recipe.tests
                    if (test.ways, test.shots) == (5, shots)
                }
            assert len(tests) == 1, comparison


def test_every_published_figure_belongs_to_an_experiment():
    assert [key for key in PUBLISHED if not planned(*key, shots=5)] == []

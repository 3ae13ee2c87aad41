"""The committed records, the verdicts drawn from them, and the documents that quote
them.
"""

import itertools
import re

import numpy as np
import pytest
import torch
from helpers import ROOT
from scipy import stats

from fsl_core import Protocol, Record, Result, make_recipe, read_record, recorded
from fsl_core.book import verdicts
from fsl_core.book.claims import BEST_BLEND, BLENDS, CLAIMS
from fsl_core.book.reports import measured
from fsl_core.experiments.table import EXPERIMENTS
from fsl_core.results import Estimate

BY_NAME = verdicts.experiments()
# The records page names these.
WITHOUT_COMMIT = [
    f"v0.1/{model}-cifar-fs" for model in ("protonet", "fan", "wpnet", "mcp")
]
RESULTS = ROOT / "data/results"
NAMES = sorted(
    path.parent.relative_to(RESULTS).as_posix() for path in RESULTS.rglob("record.json")
)


@pytest.mark.parametrize("name", NAMES)
def test_a_record_is_its_experiments(name):
    folder = RESULTS / name
    record, experiment = read_record(folder), BY_NAME[name]
    assert record.recipe == experiment.recipe
    assert name in WITHOUT_COMMIT or re.fullmatch("[0-9a-f]{40}", record["commit"])
    for stored, result in zip(record["results"], record.results, strict=True):
        assert (stored["accuracy"], stored["ci95"]) == pytest.approx(result.estimate)
    text = (folder / "record.json").read_text()
    assert len(text) < 40_000 and not re.search(r'"(/\w+/\w+[/"]|[A-Z]:\\)', text)
    assert (folder / "weights.safetensors").exists() == experiment.weights
    if experiment.weights:
        assert (
            sum(p.numel() for p in record.load_method().parameters())
            == record["parameters"]
        )


def test_the_headline_is_the_default_recipe():
    headline = recorded("protonet-miniimagenet").recipe.override(diagnostics="none")
    assert headline == make_recipe("protonet", "miniimagenet")


def test_the_dissection_is_of_the_recorded_runs():
    for name in ("fan", "wpnet", "mcp", "mmbogec"):
        control = "protonet" if name == "wpnet" else f"{name}-control"
        checksums = [
            recorded(f"v0.1/{m}-cifar-fs")["weights_sha256"] for m in (name, control)
        ]
        assert measured("v0.1/dissection")[name]["weights_sha256"] == checksums


def test_the_best_blend_is_the_best_on_validation_classes():
    def accuracy(label):
        record = recorded(f"v0.1/{label}-cifar-fs-val")
        assert record.recipe.test_split == "val"
        return sum(result.accuracy for result in record.results)

    mixtures = [label for label, ideas in BLENDS.items() if len(ideas) > 1]
    assert max(mixtures, key=accuracy) == BEST_BLEND


def test_every_claim_has_experiments_that_test_it():
    for claim in CLAIMS:
        for model in (claim.ahead, *claim.behind):
            assert all(verdicts.names(model, claim.setting, k) for k in (1, 5)), (
                model,
                claim,
            )


def test_every_experiment_has_its_own_name_and_a_valid_recipe():
    assert len({experiment.name for experiment in EXPERIMENTS}) == len(EXPERIMENTS)
    for experiment in EXPERIMENTS:
        assert experiment.recipe.tests


def test_no_width_is_favoured_by_its_temperature():
    for experiment in BY_NAME.values():
        recipe = experiment.recipe
        if (recipe.method, recipe.scale) != ("mmbogec", "standard"):
            continue
        options, images = (
            recipe.options,
            torch.zeros(1, 3, recipe.image_size, recipe.image_size),
        )
        if options["distance"] == "squared_euclidean" and options["temperature"] != 1:
            length = recipe.build(1).eval().embed(images).numel()
            assert options["temperature"] == length / 8, experiment.name


def test_rivals_are_to_be_tested_on_the_same_episodes():
    for claim, shots in itertools.product(CLAIMS, (1, 5)):
        names = [
            verdicts.names(m, claim.setting, shots)[0]
            for m in (claim.ahead, *claim.behind)
        ]
        recipes = [BY_NAME[name].recipe for name in names]
        tests = {
            (r.data, r.targets, r.image_size, test)
            for r in recipes
            for test in r.tests
            if (test.ways, test.shots) == (5, shots)
        }
        assert len(tests) == 1, claim


@pytest.mark.parametrize(
    ("gains", "size", "expected"),
    [
        ([(3, 1), (2, 1)], 0, "supported"),
        ([(3, 1), (0.5, 1)], 0, "inconclusive"),
        ([(3, 1), (-2, 1)], 0, "not supported"),
        ([(3, 1), (2, 1)], 5, "not supported"),
        ([(3, np.inf), (2, np.inf)], 0, "inconclusive"),
    ],
)
def test_the_rule(gains, size, expected):
    assert verdicts.verdict([(Estimate(*gain), size) for gain in gains]) == expected


def test_the_pooled_margin():
    assert verdicts.pooled_margin([[1, 3], [10, 14], [7], []]) == pytest.approx(
        stats.t.ppf(0.975, 2) * np.sqrt((2 + 8) / 2)
    )
    assert verdicts.pooled_margin([[1], [2]]) == np.inf


def test_a_gain_allows_for_episodes_and_seeds(monkeypatch):
    def model(*seeds):
        protocol = Protocol(queries=20, episodes=2)
        results = (
            Result("d", "", "default", protocol, "same", 0, np.array(s)) for s in seeds
        )
        return verdicts.Side(
            [Record({"results": [r.to_json()], "diagnostics": {}}) for r in results]
        )

    monkeypatch.setattr(verdicts, "seed_margin", lambda shots: 0.03)
    gain = verdicts.accuracy_gain(
        model([52, 64], [42, 54]), model([50, 60], [40, 50]), 1, ()
    )
    assert gain == pytest.approx((0.03, np.hypot(1.96 * 0.01, 0.03)))


def test_the_readmes_figures_are_the_records():
    readme = (ROOT / "README.md").read_text("utf-8")
    rows = re.findall(
        r"\| `([\w-]+)` \| ([\d.]+ ± [\d.]+) \| ([\d.]+ ± [\d.]+) \|", readme
    )
    assert len(rows) == len(re.findall(r"^\|.*\d ±", readme, re.M)) > 0
    for name, *figures in rows:
        assert figures == [
            str(recorded(name).result(shots).estimate) for shots in (1, 5)
        ]
        record = recorded(name)
        work = record["steps"] * record["operations_per_step"] / 1e12
        assert f"{work:.0f} TFLOP, {record['train_seconds'] / 60:.0f} min" in readme
    accuracy = measured("own-images")["data"]["cropdisease-sample"]["accuracy"][0]
    assert f"{accuracy:.0%} of the rest" in readme
    race = measured("speed-cpu")["accuracy"]
    ours, theirs = race["fsl_core"][-1], race["easyfsl"][-1]
    assert f"accuracy in {ours['seconds']:.0f} seconds" in readme
    short = 100 * (race["target"][0] - theirs["accuracy"][0])
    times = theirs["seconds"] // ours["seconds"]
    assert f"{short:.0f} points short after {times:.0f} times" in readme

"""The committed records, and the documents that quote them."""

import re

import pytest
import torch
from helpers import ROOT

from fsl_core import make_recipe, read_record, recorded
from fsl_core.book.ablations import ablation_table
from fsl_core.book.evidence import experiments
from fsl_core.book.reports import measured
from fsl_core.experiments.table import EXPERIMENTS

BY_NAME = experiments()
# The records page names these.
WITHOUT_COMMIT = [f"v0.1/{model}-cifar-fs" for model in ("protonet", "wpnet", "mcp")]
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


def test_an_ablations_table_pairs_each_model_with_its_control():
    models = {"plain": "mcp-control", "MCP": "mcp"}
    text = ablation_table(models, "cifar-fs", control="plain").text
    control, mcp = (line.split(" | ") for line in text.splitlines()[4:6])
    gains = [
        recorded(f"mcp-cifar-fs{seed}").result(5).accuracy
        - recorded(f"mcp-control-cifar-fs{seed}").result(5).accuracy
        for seed in ("", "-seed1", "-seed2")
    ]
    shown = float(mcp[4].split()[0].replace("−", "-"))
    assert shown == pytest.approx(100 * sum(gains) / 3, abs=0.005)
    assert control[3:] == ["", "", "3", '`students="none"` |']

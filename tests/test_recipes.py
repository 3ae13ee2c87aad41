import itertools
import json
import shlex
from dataclasses import replace

import pytest
import torch
from helpers import class_folders, episode_of, tiny_recipe
from PIL import Image

from fsl_core import FewShotError, Recipe, make_recipe, run
from fsl_core.cli.arguments import overrides
from fsl_core.data.benchmarks import BENCHMARKS
from fsl_core.experiments.table import EXPERIMENTS
from fsl_core.methods import METHODS
from fsl_core.methods.pretraining import Pretraining
from fsl_core.recipes import SCALES, command, follows_paper
from fsl_core.recipes.catalogue import CATALOGUE
from fsl_core.runner import pipeline

PAPERS = [
    (method, data) for method, entry in CATALOGUE.items() for data in entry.paper_data
]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("method", METHODS)
def test_every_recipe_survives_json_and_its_own_command(method, scale):
    recipe = make_recipe(method, "miniimagenet", scale, seed=3, test_shots=(1, 2))
    if recipe.stages:
        recipe = make_recipe(method, "miniimagenet", scale, shots=1, augment=(), seed=3)
    assert Recipe.from_json(json.loads(json.dumps(recipe.to_json()))) == recipe
    words = shlex.split(command(recipe))
    assert (
        make_recipe(method, "miniimagenet", scale, **overrides(words[7:-2])) == recipe
    )


@pytest.mark.parametrize(("method", "data"), PAPERS)
def test_every_paper_recipe_takes_a_step_on_a_tiny_episode(method, data):
    recipe = make_recipe(method, data, "paper")
    assert follows_paper(recipe)
    model, ways = recipe.build(classes=5), 5 if method in ("maml", "cmtl") else 2
    images = torch.rand(2 * ways, 3, recipe.image_size, recipe.image_size)
    for stage in recipe.stages:
        part = model.stage(stage.name)
        if stage.name == "pretrain":
            part = Pretraining(model.feature_extractor(), 5, recipe.image_size)
        loss = part.loss(episode_of(images, ways, shots=1))["loss"]
        loss.backward()
        assert loss.isfinite()
        assert all(parameter.grad.isfinite().all() for parameter in part.parameters())


def test_protonets_paper_recipe_follows_the_shots():
    one, five = (
        make_recipe("protonet", "miniimagenet", "paper", shots=n) for n in ("1", "5")
    )
    assert (one.stages[0].ways, one.test_shots) == (30, (1,))
    assert (five.stages[0].ways, five.test_shots) == (20, (5,))


@pytest.mark.parametrize(
    "less",
    [
        {"steps": 100},
        {"image_size": 32},
        {"test_episodes": 10},
        {"ways": 5},
        {"patience": 1},
        {"optimizer": "muon"},
        {"early_sizes": 48},
        {"freeze_blocks": 0.5},
        {"init": "run"},
    ],
)
def test_less_than_the_paper_is_not_the_paper(less):
    assert not follows_paper(make_recipe("protonet", "miniimagenet", "paper", **less))


def test_a_shortened_paper_run_is_recorded_as_reduced():
    recipe = make_recipe(
        "protonet", "glyphs", "paper", steps=1, val_episodes=2, test_episodes=2
    )
    assert run(recipe.override(ways=2)).record["scale"] == "reduced"


def test_a_run_on_enlarged_images_is_reduced(data_dir, monkeypatch):
    class_folders(data_dir / "cub", 200, 2)
    monkeypatch.setitem(BENCHMARKS, "cub", replace(BENCHMARKS["cub"], image_count=400))
    monkeypatch.setattr(pipeline, "follows_paper", lambda recipe: True)
    tiny = {"steps": 1, "shots": 1, "queries": 1, "test_queries": 1, "image_size": 16}
    recipe = make_recipe(
        "protonet", "cub", "paper", val_episodes=2, test_episodes=2, **tiny
    )
    assert run(recipe).record["scale"] == "reduced"
    for file in (data_dir / "cub").rglob("*.png"):
        Image.open(file).resize((16, 12)).save(file)
    assert run(recipe).record["scale"] == "paper"


@pytest.mark.parametrize(
    ("method", "scale", "settings"),
    [
        ("protonet", "standard", {"pretrain.steps": 9, "steps": 4, "pretrain.lr": 0.5}),
        ("wpnet", "paper", {"pretrain.steps": 0, "shots": 1}),
        ("wpnet", "paper", {"pretrain.steps": 9, "shots": 1}),
    ],
)
def test_pretraining_is_added_and_removed_by_its_steps(method, scale, settings):
    recipe = make_recipe(method, "miniimagenet", scale, **settings)
    steps = {stage.name: stage.steps for stage in recipe.stages}
    assert steps.get("pretrain", 0) == settings["pretrain.steps"]
    words = shlex.split(command(recipe))
    assert (
        make_recipe(method, "miniimagenet", scale, **overrides(words[7:-2])) == recipe
    )


def test_each_method_and_its_control_share_their_training():
    recipes = {experiment.name: experiment.recipe for experiment in EXPERIMENTS}
    pairs = [
        ("wpnet", "protonet"),
        ("wpnet", "wpnet-control"),
        ("mmbogec", "mmbogec-plain-8"),
    ]
    pairs += [(name, f"{name}-control") for name in ("fan", "mcp", "mmbogec")]
    settings = ("miniimagenet", "cifar-fs", "cub", "miniimagenet-paper-5shot")
    compared = 0
    for (method, control), setting in itertools.product(pairs, settings):
        first, second = (
            recipes.get(f"{model}-{setting}") for model in (method, control)
        )
        # At the paper's scale ProtoNet follows its own paper, and WPNet has another
        # control.
        if first and second and not (control == "protonet" and "paper" in setting):
            assert first.stages == second.stages
            compared += 1
    assert compared == 15


def test_a_setting_reaches_one_stage_or_all():
    recipe = make_recipe("cmtl", "glyphs", "quick", steps=7, **{"metric.lr": "0.5"})
    assert [(s.steps, s.lr == 0.5) for s in recipe.stages] == [(7, False), (7, True)]
    with pytest.raises(FewShotError, match="no setting --steps"):
        make_recipe("pretrained", "glyphs", steps=7)


def test_choosing_on_validation_classes_is_marked_in_the_results():
    record = run(tiny_recipe("protonet", test_split="val")).record
    assert {(r.data, r.data_hash) for r in record.results} == {
        ("glyphs/val", record["data"]["val"]["hash"])
    }

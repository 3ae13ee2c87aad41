import json
import shlex

import pytest
import torch
from helpers import episode_of, tiny_recipe

from fsl_core import FewShotError, Recipe, make_recipe, run
from fsl_core.cli.arguments import overrides
from fsl_core.methods import METHODS, ProtoNet
from fsl_core.recipes import SCALES, command, follows_paper
from fsl_core.recipes.catalogue import CATALOGUE

PAPERS = [(method, data) for method, entry in CATALOGUE.items() for data in entry.paper_data]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("method", METHODS)
def test_every_recipe_survives_json_and_its_own_command(method, scale):
    recipe = make_recipe(method, "miniimagenet", scale, seed=3, test_shots=(1, 2))
    if recipe.stages:
        recipe = make_recipe(method, "miniimagenet", scale, shots=1, augment=(), seed=3)
    assert Recipe.from_json(json.loads(json.dumps(recipe.to_json()))) == recipe
    words = shlex.split(command(recipe))
    assert make_recipe(method, "miniimagenet", scale, **overrides(words[7:-2])) == recipe


@pytest.mark.parametrize(("method", "data"), PAPERS)
def test_every_paper_recipe_takes_a_step_on_a_tiny_episode(method, data):
    recipe = make_recipe(method, data, "paper")
    assert follows_paper(recipe)
    model, ways = recipe.build(classes=5), 5 if method in ("maml", "cmtl") else 2
    images = torch.rand(2 * ways, 3, recipe.image_size, recipe.image_size)
    for stage in recipe.stages:
        part = model.stage(stage.name)
        loss = part.loss(episode_of(images, ways, shots=1))["loss"]
        loss.backward()
        assert loss.isfinite()
        assert all(parameter.grad.isfinite().all() for parameter in part.parameters())


def test_protonets_paper_recipe_follows_the_shots():
    one, five = (make_recipe("protonet", "miniimagenet", "paper", shots=n) for n in ("1", "5"))
    assert (one.stages[0].ways, one.test_shots) == (30, (1,))
    assert (five.stages[0].ways, five.test_shots) == (20, (5,))


@pytest.mark.parametrize(
    "less",
    [{"steps": 100}, {"image_size": 32}, {"test_episodes": 10}, {"ways": 5}, {"patience": 1}],
)
def test_less_than_the_paper_is_not_the_paper(less):
    assert not follows_paper(make_recipe("protonet", "miniimagenet", "paper", **less))


def test_a_shortened_paper_run_is_recorded_as_reduced():
    recipe = make_recipe("protonet", "glyphs", "paper", steps=1, val_episodes=2, test_episodes=2)
    assert run(recipe.override(ways=2)).record["scale"] == "reduced"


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


def test_a_subclass_trains_but_is_never_saved_under_its_parents_name(tmp_path):
    class Mine(ProtoNet):
        pass

    assert run(tiny_recipe("protonet"), kind=Mine).record["method"] == "Mine"
    with pytest.raises(FewShotError, match="subclass"):
        run(tiny_recipe("protonet"), tmp_path, kind=Mine)

"""What commit cca053c stored, in format 1, opens whole and gives the scores that it
gave then.
"""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, same_weights
from released import probe

from fsl_core import (
    FewShotClassifier,
    FewShotError,
    Recipe,
    Stage,
    load,
    make_recipe,
    read_record,
    recorded,
    run,
    train,
)
from fsl_core.cli import main
from fsl_core.methods import ProtoNet
from fsl_core.system.storage import load_tensors, save_tensors

RELEASED = ROOT / "tests/released"
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())


@pytest.fixture(autouse=True)
def shades(data_dir):
    probe.write_shades(data_dir)


def copy_of(name, tmp_path):
    return shutil.copytree(RELEASED / name, tmp_path / name)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("name", EXPECTED["shipped"])
def test_the_shipped_weights_keep_their_scores(name):
    method = recorded(f"v0.1/{name}").load_method()
    assert probe.scores(method, 32) == pytest.approx(
        EXPECTED["shipped"][name], rel=1e-8
    )


@pytest.mark.parametrize("name", EXPECTED["methods"])
def test_a_stored_recipe_builds_the_method_that_it_built_then(name):
    then = EXPECTED["methods"][name]
    method = probe.with_fixed_weights(Recipe.from_json(then["config"]).build(classes=5))
    assert len(method.state_dict()) == then["tensors"]
    assert probe.scores(method, 16) == pytest.approx(then["scores"], rel=1e-6)
    assert probe.loss(method, 16) == pytest.approx(then["loss"], rel=1e-6)


def test_a_classifier_keeps_its_probabilities():
    classifier = FewShotClassifier.load(RELEASED / "classifier.fsl", "cpu")
    found = classifier.predict_proba(probe.photos(9)[6:])
    np.testing.assert_allclose(found, EXPECTED["classifier"], atol=2e-4)


def test_a_finished_run_keeps_its_figures(capsys):
    assert (
        main(["evaluate", str(RELEASED / "finished"), "--device", "cpu", "--json"]) == 0
    )
    now, then = (
        json.loads(capsys.readouterr().out),
        read_record(RELEASED / "finished")["results"][0],
    )
    assert now["episodes_hash"] == then["episodes_hash"]
    assert now["loss"] == pytest.approx(then["loss"], abs=1e-4)
    # Another processor's rounding may settle a near tie the other way.
    assert now["accuracy"] == pytest.approx(then["accuracy"], abs=0.005)


def test_repeating_a_finished_command_changes_nothing(tmp_path, capsys):
    folder = copy_of("finished", tmp_path)
    before = contents(folder)
    assert main([*probe.COMMAND, "--out", str(folder)]) == 0
    assert "already holds" in capsys.readouterr().err
    assert contents(folder) == before


def test_an_unfinished_run_ends_as_it_would_have_then(tmp_path):
    folder = copy_of("unfinished", tmp_path)
    # It is stopped once more on the way, so that it also resumes from today's
    # checkpoint.
    for limit in ("0", "inf"):
        assert main([*probe.COMMAND, "--out", str(folder), "--time-limit", limit]) == 0
    now, then = read_record(folder), read_record(RELEASED / "finished")
    assert now.recipe == then.recipe
    assert now.recipe.stages[0].optimizer == "adam"
    # Filters alone, since Adam magnifies the rounding in a last shift that no distance
    # can see.
    methods = now.load_method(), then.load_method()
    filters = ([block[0].weight for block in method.backbone] for method in methods)
    torch.testing.assert_close(*filters, rtol=0, atol=3e-4)


@pytest.mark.parametrize("name", ["finished", "unfinished"])
@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--seed", "1", "seed is 0, not 1"),
        # Today's defaults, one of them for a setting that the stored recipe lacks.
        ("--optimizer", "muon", "optimizer is 'adam', not 'muon'"),
        ("--splits", "6", "splits is 1, not 6"),
        ("--pretrain.steps", "2", "pretrain"),
    ],
)
def test_a_flag_that_contradicts_the_folder_is_refused(
    name, flag, value, message, tmp_path, capsys
):
    folder = copy_of(name, tmp_path)
    before = contents(folder)
    assert main([*probe.COMMAND, "--out", str(folder), flag, value]) == 2
    assert message in capsys.readouterr().err
    assert contents(folder) == before


def test_python_carries_on_too_but_not_with_another_method_or_data(tmp_path):
    folder = copy_of("finished", tmp_path)
    again = run(make_recipe("mmbogec", "shades", "quick", width=2), folder)
    assert same_weights(again.method, read_record(folder).load_method())
    for method, data in (("protonet", "shades"), ("mmbogec", "glyphs")):
        with pytest.raises(FewShotError, match="different run"):
            run(make_recipe(method, data, "quick"), folder)


def test_a_checkpoint_of_train_that_lacks_a_setting_had_its_default(tmp_path):
    sets, path = (
        (load("glyphs", "train", 16), load("glyphs", "val", 16)),
        tmp_path / "state",
    )
    shape = {"steps": 1, "shots": 1, "queries": 1}
    train(ProtoNet(), *sets, Stage(**shape), checkpoint=path)
    tensors, info = load_tensors(path, "")
    del info["run"]["stage"]["splits"]
    del info["run"]["first_weights"], info["run"]["first_loss"], info["run"]["code"]
    save_tensors(path, tensors, info | {"format": 1})
    assert train(ProtoNet(), *sets, Stage(**shape), checkpoint=path).finished
    with pytest.raises(FewShotError, match="splits is 1, not 2"):
        train(ProtoNet(), *sets, Stage(**shape, splits=2), checkpoint=path)


def test_a_name_without_a_new_record_gives_the_earlier_one():
    name = "maml-omniglot-short"
    assert recorded(name).fields == recorded(f"v0.1/{name}").fields

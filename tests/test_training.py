import copy
import os
from dataclasses import replace

import pytest
import torch
from helpers import same_weights, tiny_recipe

from fsl_core import (
    Evaluator,
    FewShotError,
    OutOfTime,
    Protocol,
    Stage,
    load,
    run,
    train,
)
from fsl_core.backbones import conv4
from fsl_core.jobs import training
from fsl_core.methods import ProtoNet
from fsl_core.system import provenance
from fsl_core.system.storage import load_tensors

STAGE = Stage(steps=8, shots=1, queries=2, augment=("warp", "colour"), validations=2)
VALIDATION = Protocol(queries=3, episodes=20)


def small(kind=ProtoNet):
    torch.manual_seed(0)
    return kind(torch.nn.Sequential(conv4(8), torch.nn.Dropout(0.2)))


def fit(method, stage=STAGE, **options):
    sets = load("glyphs", "train", 16), load("glyphs", "val", 16)
    return train(method, *sets, stage, validation=VALIDATION, device="cpu", **options)


def until_done(attempt):
    """Repeat a call whose time is always up.

    Returns its result and the number of stops.
    """
    for stops in range(100):
        try:
            return attempt(), stops
        except OutOfTime:
            continue
    raise AssertionError("no progress")


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "muon", "sgd"])
def test_stopping_after_every_step_changes_nothing(tmp_path, optimizer):
    stage, unbroken = replace(STAGE, optimizer=optimizer), small()
    expected = fit(unbroken, stage)

    def attempt():
        method = small()
        return method, fit(method, stage, checkpoint=tmp_path / "state", deadline=0)

    (method, progress), stops = until_done(attempt)
    # It stops after validating the first weights, and after every step but the last.
    assert stops == STAGE.steps
    assert progress.curve == expected.curve
    assert same_weights(method, unbroken)


@pytest.mark.parametrize("name", ["baseline", "cmtl"])
def test_every_stage_of_a_recipe_resumes(tmp_path, name):
    recipe = tiny_recipe(name, steps=3)
    resumed, stops = until_done(
        lambda: run(recipe, tmp_path, time_limit=0, device="cpu")
    )
    unbroken = run(recipe, device="cpu")
    assert stops >= 2 * len(recipe.stages)
    assert same_weights(resumed.method, unbroken.method)
    assert resumed.record["results"] == unbroken.record["results"]


class GetsWorse(ProtoNet):
    steps = 0

    def loss(self, batch):
        self.steps += 1
        if self.steps == 21:
            self.backbone[0][3][1].weight.data[1:] = 0
        return {"loss": super().loss(batch)["loss"] * (self.steps <= 20)}


def test_the_best_weights_are_kept_and_patience_ends_the_run():
    method, stage = (
        small(GetsWorse),
        replace(STAGE, steps=100, validations=10, patience=2),
    )
    progress = fit(method, stage, untrained=True)
    accuracies = [point["val_accuracy"] for point in progress.curve]
    assert progress.step == progress.best_step + 20 < 100
    assert accuracies[-1] < max(accuracies)
    again = Evaluator(method, load("glyphs", "val", 16), "cpu")(VALIDATION)
    assert again.accuracy == pytest.approx(max(accuracies), abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stage": replace(STAGE, lr=0.5)}, "stage.lr is 0.001, not 0.5"),
        ({"seed": 1}, "seed is 0, not 1"),
        ({"method": ProtoNet(conv4(8), distance="cosine")}, "settings.distance"),
    ],
)
def test_a_different_run_is_refused(tmp_path, change, message):
    fit(small(), checkpoint=tmp_path / "state")
    before = (tmp_path / "state").read_bytes()
    with pytest.raises(FewShotError, match=message):
        fit(**{"method": small()} | change, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == before


def test_a_cut_off_or_pickled_checkpoint_is_named(tmp_path):
    path = tmp_path / "state"
    fit(small(), checkpoint=path)
    for spoil in (
        lambda: os.truncate(path, path.stat().st_size // 2),
        lambda: torch.save({}, path),
    ):
        spoil()
        with pytest.raises(FewShotError, match=r"state is cut off.*delete it"):
            fit(small(), checkpoint=path)


def test_a_failed_write_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    with pytest.raises(OutOfTime):
        fit(small(), checkpoint=tmp_path / "state", deadline=0)
    before = (tmp_path / "state").read_bytes()
    monkeypatch.setattr(
        os, "fsync", lambda file: (_ for _ in ()).throw(OSError("disk full"))
    )
    with pytest.raises(OSError, match="disk full"):
        fit(small(), checkpoint=tmp_path / "state")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


class TurnsNaN(ProtoNet):
    steps = 0

    def loss(self, batch):
        self.steps += 1
        return {
            "loss": super().loss(batch)["loss"] * (torch.nan if self.steps == 3 else 1)
        }


def test_a_nan_loss_stops_at_once_and_is_never_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SAVE_SECONDS", -1)
    with pytest.raises(FewShotError, match=r"NaN or infinite by step 3.*--lr"):
        fit(small(TurnsNaN), checkpoint=tmp_path / "state")
    tensors, info = load_tensors(tmp_path / "state", "")
    assert info["progress"]["step"] == 2
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_training_learns_and_leaves_the_process_as_it_was():
    torch.manual_seed(0)
    method = ProtoNet()
    untrained, state = copy.deepcopy(method), torch.get_rng_state()
    fit(method, replace(STAGE, steps=150, ways=20, lr=0.003, augment=()))
    val = load("glyphs", "val", 16)
    assert torch.equal(state, torch.get_rng_state())
    before, after = (
        Evaluator(m, val)(Protocol(episodes=100)).accuracy for m in (untrained, method)
    )
    assert after > before + 0.1


def test_schedules_by_hand():
    halving = Stage(steps=100, lr=1.0, schedule="halving", halve_every=10)
    assert [halving.learning_rate(step) for step in (0, 9, 10, 25)] == [1, 1, 0.5, 0.25]
    assert Stage(steps=100, lr=1.0).learning_rate(50) == pytest.approx(0.5)
    linear = Stage(steps=100, lr=1.0, muon_lr=2.0, schedule="linear")
    assert (linear.learning_rate(75), linear.learning_rate(75, "muon_lr")) == (
        0.25,
        0.5,
    )
    assert [s for s in range(1, 11) if Stage(10, validations=3).validates_after(s)] == [
        4,
        7,
        10,
    ]


@pytest.mark.parametrize(
    ("change", "spared"),
    [({"test_split": "val"}, True), ({"lr": 0.02}, False), ({"temperature": 2}, False)],
)
def test_runs_that_differ_only_in_their_test_train_once(tmp_path, change, spared):
    shared, recipe, said = tmp_path / "shared", tiny_recipe("protonet", **change), []
    run(tiny_recipe("protonet"), tmp_path / "first", shared=shared, device="cpu")
    second = run(
        recipe, tmp_path / "second", shared=shared, device="cpu", log=said.append
    )
    alone = run(recipe, device="cpu")
    assert same_weights(second.method, alone.method)
    assert second.record["results"] == alone.record["results"]
    assert any(line.startswith("Resuming") for line in said) == spared


def test_a_stage_trained_by_other_code_is_not_shared(tmp_path, monkeypatch):
    source, said = tmp_path / "package/method.py", []
    source.parent.mkdir()
    monkeypatch.setattr(provenance, "PACKAGE", source.parent)
    monkeypatch.setattr(provenance, "commit", lambda: None)
    for version in ("before", "after"):
        source.write_text(version)
        run(
            tiny_recipe("protonet"),
            tmp_path / version,
            shared=tmp_path,
            log=said.append,
        )
    assert not [line for line in said if line.startswith("Resuming")]

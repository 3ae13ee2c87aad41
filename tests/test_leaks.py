"""Nothing that a model has seen reaches its test, and no old result passes for a new
one.
"""

import itertools
import json
import shutil
import time
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import class_folders, flags, noise_set, same_weights, tiny_recipe
from PIL import Image
from torch import nn

from fsl_core import (
    FewShotError,
    ImageSet,
    Method,
    OutOfTime,
    Protocol,
    Stage,
    evaluate,
    load,
    recorded,
    run,
    train,
)
from fsl_core.book import Chapter, chapter
from fsl_core.cli import main
from fsl_core.data import cache
from fsl_core.methods import ProtoNet, protonet

SHORT = {"validation": Protocol(queries=2, episodes=20)}
STEPS = Stage(steps=2, shots=1, queries=1, validations=1)


@pytest.fixture
def trained(tmp_path):
    run(
        tiny_recipe("protonet", class_folders(tmp_path / "photos", 20, 7)),
        tmp_path / "run",
    )
    return tmp_path / "run"


@pytest.mark.parametrize("number", range(7))
def test_a_class_is_known_by_any_one_image_in_any_format(
    number, trained, tmp_path, capsys
):
    other = class_folders(tmp_path / "other", "abcdef", 7)
    Image.open(tmp_path / f"photos/class000/{number}.png").save(other / "a/saved.bmp")
    assert main(["evaluate", str(trained), "--data", str(other)]) == 0
    assert "Left out 1 classes" in capsys.readouterr().err


def test_a_recompressed_copy_is_known(tmp_path):
    record, data = (
        run(tiny_recipe("protonet", image_size=28)).record,
        load("glyphs", "val"),
    )
    for row in range(0, 200, 4):
        (tmp_path / str(row // 20)).mkdir(exist_ok=True)
        Image.fromarray(data.images[row].numpy()).save(
            tmp_path / f"{row // 20}/{row}.jpg"
        )
    assert record.unseen(load(tmp_path, "unseen", 28)).class_names == ()
    assert (
        len(record.unseen(replace(load("glyphs", "test"), name="copy")).class_names)
        == 89
    )


@pytest.mark.parametrize(
    "name", ["protonet-omniglot", "v0.1/mcp-cifar-fs", "protonet-miniimagenet"]
)
def test_the_shipped_weights_know_their_images(name):
    data = recorded(name)["data"]
    images = data["train"]["images"] + data["val"]["images"]
    assert 0.99 * images < len(recorded(name).known_images()) <= images


def test_a_run_is_not_tested_on_copies_of_its_training_classes(tmp_path):
    for split in ("train", "val"):
        class_folders(tmp_path / split, [split + name for name in "abcde"], 7)
    for name in "abcde":
        shutil.copytree(tmp_path / "train" / f"train{name}", tmp_path / "test" / name)
    with pytest.raises(FewShotError, match="Every test class"):
        run(tiny_recipe("protonet", tmp_path))
    class_folders(tmp_path / "test", "vwxyz", 7)
    assert run(tiny_recipe("protonet", tmp_path)).record["data"]["test"]["classes"] == 5


def test_twins_count_once(tmp_path):
    for file in list(class_folders(tmp_path, 2, 3).glob("*/*")):
        Image.open(file).save(file.with_suffix(".bmp"))
    data = load(tmp_path, "unseen", 8)
    assert data.class_sizes.tolist() == [3, 3]
    assert (
        len(
            ImageSet.from_tensors(data.images.repeat(2, 1, 1, 1), data.labels.repeat(2))
        )
        == 6
    )


def test_a_querys_place_says_nothing():
    class ByPosition(Method):
        def embed(self, images):
            return images.mean((2, 3))

        def adapt(self, support, labels, ways, generators=()):
            guesses = F.one_hot(torch.arange(75) // 15).float().to(support.device)
            return lambda queries: guesses.expand(len(queries), -1, -1)

    assert evaluate(ByPosition(), noise_set([16] * 5)).accuracy == pytest.approx(
        0.2, abs=0.01
    )


def test_a_run_on_validation_classes_is_evaluated_on_them(tmp_path, capsys):
    record = run(tiny_recipe("protonet", test_split="val"), tmp_path).record
    for extra in ([], ["--data", "glyphs"]):
        assert main(["evaluate", str(tmp_path), "--json", *extra]) == 0
        assert json.loads(capsys.readouterr().out) == record["results"][0]
    assert main(["evaluate", str(tmp_path), "--json", "--split", "test"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["data_hash"]
        == record["data"]["test"]["hash"]
    )


def test_an_omniglot_model_gets_light_ink_from_either_kind_of_folder(tmp_path, capsys):
    data, said = load("glyphs", "test").select(range(5)), []
    for name, images in {"dark": 255 - data.images, "light": data.images}.items():
        for row, (image, label) in enumerate(
            zip(images.numpy(), data.labels, strict=True)
        ):
            (tmp_path / name / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / name / str(label) / f"{row}.png")
        words = ["--data", str(tmp_path / name), "--ways=5", "--episodes=300", "--json"]
        assert main(["evaluate", "protonet-omniglot", *words]) == 0
        said.append(json.loads(capsys.readouterr().out)["accuracy"])
    assert said[0] == pytest.approx(said[1], abs=0.02) and said[0] > 0.6


def model(seed=0, drop=0.0, kind=ProtoNet):
    torch.manual_seed(seed)
    return kind(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(drop)))


@pytest.mark.parametrize("other", [{"seed": 1}, {"drop": 0.5}])
def test_a_sweep_takes_up_no_other_models_checkpoint(other, tmp_path):
    data, options = noise_set([4] * 5), SHORT | {"checkpoint": tmp_path / "state"}
    first = model()
    with pytest.raises(OutOfTime):
        train(first, data, data, STEPS, untrained=True, deadline=0, **options)
    with pytest.raises(FewShotError, match="different run"):
        train(model(**other), data, data, STEPS, **options)
    assert train(first, data, data, STEPS, **options).finished
    assert train(model(), data, data, STEPS, **options).finished


def test_a_chapter_runs_again_after_its_method_is_edited(monkeypatch):
    folders = []
    monkeypatch.setenv("FSL_STEPS", "")
    monkeypatch.setattr(
        chapter, "run", lambda recipe, out, **options: folders.append(out)
    )
    reader = Chapter("standard", "glyphs")
    reader.run("protonet")
    reader.run("protonet")
    monkeypatch.setattr(protonet, "class_means", lambda support, labels, ways: support)
    reader.run("protonet")
    monkeypatch.setattr(
        ProtoNet, "prototypes", lambda self, support, labels, ways: support
    )
    reader.run("protonet")
    assert folders[0] == folders[1] and len(set(folders)) == 3


def test_fine_tuning_that_does_harm_returns_the_weights_it_began_with():
    method, before = (recorded("protonet-omniglot").load_method() for _ in range(2))
    sets = load("glyphs", "train"), load("glyphs", "val")
    assert train(method, *sets, replace(STEPS, lr=0.5), **SHORT).best_step == 0
    assert same_weights(method, before)


@pytest.mark.parametrize(
    "setting",
    [
        {"test_episodes": 10**9},
        {"val_episodes": 10**6},
        {"seed": 10**23},
        {"image_size": 10**5},
    ],
)
def test_a_setting_past_its_limit_is_refused_at_once(setting, tmp_path, capsys):
    words = ["run", "protonet", "--data", "glyphs", "--out", str(tmp_path / "run")]
    assert main([*words, *flags(**setting)]) == 2
    assert "at most" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_every_part_of_a_run_stops_at_the_limit_and_carries_on(tmp_path, monkeypatch):
    photos, stops = class_folders(tmp_path / "photos", 20, 7), []
    long = {"val_episodes": 600, "test_episodes": 600, "diagnostics": "ra,train_gap"}
    recipe = tiny_recipe("protonet", photos, steps=2, test_shots=1, **long)
    monkeypatch.setattr(cache, "LEAST_SECONDS", 0)
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)
    while not (tmp_path / "run/record.json").exists():
        try:
            pieces = run(recipe, tmp_path / "run", time_limit=0, device="cpu").record
        except OutOfTime as stop:
            stops.append(str(stop))
    whole = run(recipe, device="cpu").record
    assert (pieces["results"], pieces["diagnostics"]) == (
        whole["results"],
        whole["diagnostics"],
    )
    assert pieces["stages"]["train"]["curve"] == whole["stages"]["train"]["curve"]
    for part in ("decoding", "step 2 of 2", "scoring", "diagnostic"):
        assert any(part in stop for stop in stops), part


def test_two_evaluations_may_overlap(trained, monkeypatch):
    words = ["evaluate", str(trained), "--data", "digits"]

    def meanwhile(descriptor):
        monkeypatch.setattr("os.fsync", lambda descriptor: None)
        assert main(words) == 0

    monkeypatch.setattr("os.fsync", meanwhile)
    assert main(words) == 0

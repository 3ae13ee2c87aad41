import json
import shutil
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from helpers import ROOT, class_folders, flags, save_image

from fsl_core import OutOfTime, read_record, recorded
from fsl_core.cli import commands, main
from fsl_core.data import DATA_SETS
from fsl_core.experiments.experiment import Experiment
from fsl_core.experiments.reproduce import reproduce
from fsl_core.experiments.table import EXPERIMENTS
from fsl_core.methods import METHODS


def run_words(out, data="glyphs", **overrides):
    return [
        "run",
        "protonet",
        "--data",
        str(data),
        "--out",
        str(out),
        *flags(**overrides),
    ]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def fsl(capsys):
    def call(*words, status=0):
        code = main([str(word) for word in words])
        captured = capsys.readouterr()
        assert code == status, captured.err
        return captured

    return call


@pytest.fixture
def finished(fsl, tmp_path):
    fsl(*run_words(tmp_path / "run", test_ways=5))
    return tmp_path / "run"


def test_list_shows_everything_and_a_recipes_flags(fsl):
    words = fsl("list").out.replace(",", " ").split()
    assert {*METHODS, *DATA_SETS, *(e.name for e in EXPERIMENTS)} <= set(words)
    assert "--distance" in fsl("list", "protonet").out


def test_a_run_leaves_a_record_that_evaluate_reproduces(fsl, finished):
    before, record = contents(finished), read_record(finished)
    assert {path.name for path in before} == {"record.json", "weights.safetensors"}
    captured = fsl("evaluate", finished, "--shots", 5, "--json")
    assert (json.loads(captured.out), captured.err) == (record["results"][1], "")
    assert fsl("evaluate", finished).out.splitlines() == list(map(str, record.results))
    assert contents(finished) == before


def test_evaluate_takes_an_experiments_name_unless_a_folder_has_it(
    fsl, finished, monkeypatch
):
    (finished / "elsewhere").mkdir()
    monkeypatch.chdir(finished / "elsewhere")
    name, test = (
        "protonet-omniglot",
        ("--data", "digits", "--ways", 5, "--episodes", 5, "--json"),
    )
    ours, users = (
        fsl("evaluate", run, *test).out
        for run in (ROOT / "data/results" / name, finished)
    )
    assert fsl("evaluate", name, *test).out == ours != users
    shutil.copytree(finished, name, ignore=shutil.ignore_patterns("elsewhere"))
    assert fsl("evaluate", name, *test).out == users


def test_evaluate_leaves_out_only_the_runs_own_impossible_tests(fsl):
    words = "evaluate", "protonet-omniglot", "--data", "digits", "--episodes", 4
    said = fsl(*words)
    assert "5-way 5-shot" in said.out and "20-way" not in said.out
    assert "tests of more ways are left out" in said.err
    assert "too few for 20-way" in fsl(*words, "--ways", 20, status=2).err


def test_a_finished_run_is_not_repeated_or_overwritten(fsl, finished):
    before = contents(finished)
    assert "already holds" in fsl(*run_words(finished, test_ways=5)).err
    assert (
        "config.seed is 0, not 1"
        in fsl(*run_words(finished, test_ways=5, seed=1), status=2).err
    )
    assert contents(finished) == before


def test_someone_elses_weights_are_not_overwritten(fsl, tmp_path):
    (tmp_path / "weights.safetensors").write_text("precious")
    assert "different run" in fsl(*run_words(tmp_path), status=2).err
    assert (tmp_path / "weights.safetensors").read_text() == "precious"


def test_a_run_whose_images_changed_is_not_resumed(fsl, tmp_path):
    words = run_words(
        tmp_path / "run", class_folders(tmp_path / "photos", 20, 7), device="cpu"
    )
    assert "Repeat the command" in fsl(*words, "--time-limit", 0).err
    save_image(tmp_path / "photos" / "class000" / "new.png")
    assert "data.train.images is 70, not 71" in fsl(*words, status=2).err


def test_a_killed_run_resumes_to_the_unbroken_result(fsl, tmp_path):
    settings = {"steps": 150, "validations": 15, "device": "cpu"}
    words = run_words(tmp_path / "killed", **settings)
    with subprocess.Popen([sys.executable, "-m", "fsl_core", *words]) as process:
        while not (tmp_path / "killed/checkpoints/train.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert "Resuming from step" in fsl(*words).err
    fsl(*run_words(tmp_path / "unbroken", **settings))
    killed, unbroken = (read_record(tmp_path / name) for name in ("killed", "unbroken"))
    assert killed["weights_sha256"] == unbroken["weights_sha256"]
    assert killed["stages"]["train"]["curve"] == unbroken["stages"]["train"]["curve"]
    assert killed["results"] == unbroken["results"]


def test_evaluate_never_tests_on_a_class_that_the_run_has_seen(fsl, tmp_path):
    photos = class_folders(tmp_path / "photos", 20, 7)
    fsl(*run_words(tmp_path / "run", photos))
    assert str(tmp_path) not in (tmp_path / "run" / "record.json").read_text()
    renamed = shutil.copytree(photos, tmp_path / "copy")
    (renamed / "class000").rename(renamed / "zebra")
    captured = fsl("evaluate", tmp_path / "run", "--data", renamed, "--json")
    assert "Left out 15 classes" in captured.err
    assert (
        json.loads(captured.out) | {"data": "photos"}
        == read_record(tmp_path / "run")["results"][0]
    )


def test_evaluate_uses_every_class_of_a_new_folder(fsl, finished, tmp_path):
    photos = class_folders(tmp_path / "photos", 6, 7)
    captured = fsl("evaluate", finished, "--data", photos, "--ways", 6, "--json")
    assert "differs from the record's" in captured.err
    assert json.loads(captured.out)["ways"] == 6


def test_a_record_without_weights_gives_the_command_that_trains_them(
    fsl, finished, monkeypatch
):
    (finished / "weights.safetensors").unlink()
    command = fsl("evaluate", finished, status=2).err.splitlines()[-1].split()
    (finished / "again").mkdir()
    monkeypatch.chdir(finished / "again")
    fsl(*command[1:])
    assert read_record("run")["config"] == read_record(finished)["config"]


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        (
            "weights.safetensors",
            lambda content: content[:999],
            "weights.safetensors is cut off",
        ),
        (
            "weights.safetensors",
            lambda content: content[:-1] + bytes([content[-1] ^ 1]),
            "not the file that this record",
        ),
        ("record.json", lambda content: content[:99], "record.json is cut off"),
        (
            "record.json",
            lambda content: content.replace(b'"format": 2', b'"format": 9'),
            "Upgrade",
        ),
    ],
)
def test_damaged_files_are_named(fsl, finished, file, spoil, message):
    (finished / file).write_bytes(spoil((finished / file).read_bytes()))
    assert message in fsl("evaluate", finished, status=2).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"colour": "red"}, "no setting --colour. It has: "),
        ({"step": 5}, "no setting --step"),
        ({"steps": "many"}, "--steps needs a whole number"),
        ({"steps": 0}, "steps must be above 0"),
        ({"lr": "nan"}, "--lr needs a number"),
        ({"backbone": "vgg"}, "Choose from: conv4"),
        ({"ways": 999}, "too few for 999-way episodes"),
        ({"test_shots": 19}, "The flags are --test-ways"),
        ({"data": "nowhere"}, "no folder 'nowhere'"),
        ({"device": "tpu"}, "no device tpu"),
        ({"image_size": 8}, "16 or more"),
    ],
)
def test_bad_settings_stop_before_anything_is_written(fsl, tmp_path, settings, message):
    assert message in fsl(*run_words(tmp_path / "run", **settings), status=2).err
    assert not (tmp_path / "run").exists()


def test_reproduce_runs_what_is_missing_and_carries_on(tmp_path):
    tiny = {
        "steps": 4,
        "image_size": 16,
        "val_episodes": 2,
        "test_episodes": 2,
        "validations": 1,
    }
    experiments = [
        Experiment("no-data", "", "protonet", "nowhere"),
        Experiment("headline", "", "protonet", "glyphs", "quick", tiny, weights=True),
        Experiment("taken", "", "protonet", "glyphs", "quick", tiny),
    ]
    results, work, log = tmp_path / "results", tmp_path / "work", []
    with pytest.raises(OutOfTime):
        reproduce(experiments, results, work, time_limit=0)
    (work / "taken").mkdir(parents=True)
    with FileLock(work / "taken" / ".lock"):
        assert reproduce(experiments, results, work) == ["no-data"]
    assert [path.name for path in results.iterdir()] == ["headline"]
    reproduce(experiments, results, work, log=log.append)
    assert "== headline" not in log
    kept = {str(path.relative_to(results)) for path in contents(results)}
    assert kept == {
        "headline/record.json",
        "headline/weights.safetensors",
        "taken/record.json",
    }


def test_reproduce_takes_an_earlier_records_recipe(fsl, monkeypatch):
    asked = []
    monkeypatch.setattr(
        commands, "reproduce", lambda chosen, *rest: asked.extend(chosen) or []
    )
    fsl("reproduce", "v0.1/mcp-cifar-fs")
    assert [e.recipe for e in asked] == [recorded("v0.1/mcp-cifar-fs").recipe]
    assert asked[0].recipe.stages[0].optimizer == "adam"


def test_importing_changes_nothing_process_wide():
    code = """
import os, random, torch, numpy
state = lambda: (torch.get_num_threads(), torch.get_rng_state().tolist(),
    random.getstate(), dict(os.environ),
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32)
before = state()
import fsl_core.cli
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

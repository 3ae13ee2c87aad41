"""A student's own data set, loop, backbone and method."""

import csv
import io
import json

import numpy as np
import pytest
import torch
from helpers import TINY, flags, noise_set, same_weights, tiny_recipe
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from fsl_core import (
    FewShotError,
    ImageSet,
    OutOfTime,
    TaskSampler,
    as_input,
    compare,
    evaluate,
    make_recipe,
    read_record,
    recorded,
    run,
)
from fsl_core.cli import main
from fsl_core.methods import ProtoNet

SMALL = {
    n: v
    for n, v in TINY.items()
    if n not in ("head_epochs", "tune_steps", "input_size")
}
MY_FILE = """
import torch
from fsl_core import Method
from fsl_core.methods import class_means

def gain():
    return 1.0

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(3, 8, 5, stride=4)

    def forward(self, images):
        return self.layer(images)

class Mine(Method):
    def __init__(self, factor=10, widths: tuple[int, ...] = (1,), note=None):
        super().__init__()
        self.backbone, self.factor = Net(), factor

    def adapt(self, support, labels, ways, generators=()):
        means = class_means(support, labels, ways)
        return lambda queries: -gain() * self.factor * torch.cdist(queries, means)
"""


@given(
    labels=st.permutations([name for name in "abcde" for _ in range(4)]),
    ways=st.integers(2, 5),
    shots=st.integers(1, 3),
)
def test_a_loader_gives_episodes_of_the_data_sets_own_items(labels, ways, shots):
    items = [
        (torch.full((3, 2, 2), float(row)), label) for row, label in enumerate(labels)
    ]
    sampler = TaskSampler(labels, ways, shots, queries=1, episodes=3)
    episodes = list(
        DataLoader(items, batch_sampler=sampler, collate_fn=sampler.collate)
    )
    assert len(episodes) == 3
    for episode in episodes:
        rows = episode.images[:, 0, 0, 0].long().tolist()
        assert len(set(rows)) == ways * (shots + 1)
        assert (
            len(set(zip(episode.labels.tolist(), np.take(labels, rows), strict=True)))
            == ways
        )


def test_each_pass_is_new_and_a_seed_repeats_them_with_any_workers():
    data = noise_set([6] * 8)
    dataset = TensorDataset(as_input(data.images), data.labels)

    def two_passes(workers):
        sampler = TaskSampler(data.labels, queries=2, episodes=2)
        options = {"collate_fn": sampler.collate, "num_workers": workers}
        loader = DataLoader(dataset, batch_sampler=sampler, **options)
        return torch.stack(
            [episode.to("cpu").images for _ in range(2) for episode in loader]
        )

    alone = two_passes(0)
    assert len(alone.unique(dim=0)) == 4 and torch.equal(alone, two_passes(1))


def test_labels_of_another_data_set_are_refused():
    sampler = TaskSampler([0, 0, 1, 1], ways=2, queries=1)
    items = [(torch.zeros(3, 2, 2), label) for label in (0, 1, 0, 1)]
    with pytest.raises(FewShotError, match="not those of this data set"):
        list(DataLoader(items, batch_sampler=sampler, collate_fn=sampler.collate))


def test_a_dataset_of_any_usual_images_becomes_the_same_set():
    data = noise_set([3, 2])
    forms = (
        as_input(data.images),
        data.images.numpy(),
        map(Image.fromarray, data.images.numpy()),
    )
    for images in forms:
        dataset = list(zip(images, data.labels, strict=True))
        assert ImageSet.from_dataset(dataset, 16).hash == data.hash
    with pytest.raises(FewShotError, match="from_dataset"):
        evaluate(ProtoNet(), dataset)
    with pytest.raises(FewShotError, match="Normalize"):
        ImageSet.from_dataset([(torch.randn(3, 8, 8), 0)], 8)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_timm_architecture_trains_and_reloads(name, tmp_path):
    recipe = tiny_recipe("protonet", backbone=f"timm/{name}", image_size=32, steps=2)
    trained = run(recipe, tmp_path)
    assert same_weights(read_record(tmp_path).load_method(), trained.method)


def test_a_module_is_a_backbone_and_is_left_as_it_was(tmp_path):
    module = nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, 8))
    before = module[1].weight.clone()
    recipe = make_recipe("protonet", "glyphs", "standard", backbone=module, **SMALL)
    trained = run(recipe.override(test_ways=5), tmp_path)
    assert torch.equal(module[1].weight, before)
    assert same_weights(read_record(tmp_path).load_method(module), trained.method)
    nn.init.normal_(module[1].weight)
    with pytest.raises(FewShotError, match="different run"):
        run(recipe.override(test_ways=5, backbone=module), tmp_path)


@pytest.fixture
def my_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(MY_FILE)
    return tmp_path / "my.py"


def test_a_method_in_a_file_gets_flags_resumes_and_reloads(my_file, capsys):
    words = ["run", "my.py:Mine", "--data", "glyphs", *flags(test_ways=5, device="cpu")]
    words += ["--scale=quick", "--widths", "2,3", "--factor", "2.5"]
    assert main([*words, "--out", "whole"]) == 0
    assert main([*words, "--out", "parts", "--time-limit", "0"]) == 0
    assert main([*words, "--out", "parts"]) == 0
    assert "Resuming from step 1" in capsys.readouterr().err
    whole, parts = read_record("whole"), read_record("parts")
    assert (
        whole["weights_sha256"] == parts["weights_sha256"] and whole["method"] == "Mine"
    )
    assert whole.recipe.options == {"factor": 2.5, "widths": (2, 3)}
    assert main(["evaluate", "whole", "--code", "my.py", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == whole["results"][0]


def test_a_record_runs_no_code_and_edited_code_is_another_run(my_file, capsys):
    words = [
        "run",
        "my.py:Mine",
        "--data",
        "glyphs",
        "--out",
        "run",
        *flags(test_ways=5),
    ]
    assert main(words) == 0
    my_file.write_text(f"# A comment.\n{MY_FILE}\nclass Other: pass\nfactor = 3")
    assert main(words) == 0
    my_file.write_text(MY_FILE.replace("return 1.0", "return 2.0"))
    assert main(words) == 2 and "own_code" in capsys.readouterr().err
    my_file.write_text("raise AssertionError('the file was run')")
    assert (
        main(["evaluate", "run"]) == 2 and "--code FILE.py" in capsys.readouterr().err
    )


def test_a_backbone_in_a_file(my_file):
    assert (
        main(
            ["run", "wpnet", "--data=glyphs", "--out=run", *flags(backbone="my.py:Net")]
        )
        == 0
    )
    assert type(read_record("run").load_method("my.py").backbone).__name__ == "Net"


def test_a_subclass_inherits_its_parents_recipe_and_is_saved(tmp_path):
    class Sharper(ProtoNet):
        def __init__(self, power: float = 1.0, **settings):
            super().__init__(**settings)

    ours, parents = (make_recipe(m, "miniimagenet") for m in (Sharper, "protonet"))
    assert (ours.stages, ours.options) == (
        parents.stages,
        parents.options | {"power": 1.0},
    )
    with pytest.raises(OutOfTime):
        run(tiny_recipe("protonet"), tmp_path, kind=Sharper, time_limit=0)
    trained = run(tiny_recipe("protonet"), tmp_path, kind=Sharper)
    assert same_weights(read_record(tmp_path).load_method(Sharper), trained.method)


def test_an_argument_may_not_take_a_settings_name():
    class Clashing(ProtoNet):
        def __init__(self, lr: float = 0.1):
            super().__init__()

    with pytest.raises(FewShotError, match=r"'lr'.*Rename"):
        make_recipe(Clashing, "glyphs")


def test_a_callback_gets_every_point_once_across_a_stop(tmp_path):
    recipe, points = tiny_recipe("protonet", steps=2), []
    options = {"on_validation": lambda stage, point: points.append((stage, point))}
    with pytest.raises(OutOfTime):
        run(recipe, tmp_path, time_limit=0, **options)
    curve = run(recipe, tmp_path, **options).record["stages"]["train"]["curve"]
    assert points == [("train", point) for point in curve]


def test_a_comparison_by_hand(capsys):
    patterns = "wpnet-cifar-fs-seed?", "protonet-cifar-fs-seed?"
    assert main(["compare", *patterns, "--format", "csv"]) == 0
    row = next(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    ours, theirs = (
        np.array(
            [
                recorded(p.replace("?", str(seed))).result(1).per_episode
                for seed in (1, 2)
            ]
        )
        for p in patterns
    )
    gains = 100 * (ours - theirs)
    width = np.hypot(1.96 * stats.sem(gains.mean(0)), 12.706 * stats.sem(gains.mean(1)))
    assert (row["seeds"], row["shots"]) == ("2", "1")
    found = float(row["gain"]), float(row["gain_ci95"])
    assert found == pytest.approx((gains.mean(), width), abs=0.006)


def test_names_stay_text_in_a_comparison():
    found = compare(**{"=a_b|50%": "protonet-cifar-fs"})
    assert r"| =a\_b\|50% |" in found.to_markdown() and "one seed" in found.note
    assert r"=a\_b$|$50\% & 1" in found.to_latex()
    assert "\n'=a_b|50%,1," in found.to_csv()


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        (["protonet-cifar-fs*"], "differ in steps"),
        ([["protonet-cifar-fs"] * 2], "same seed"),
        (["nothing-*"], "matches nothing"),
        (["protonet-cifar-fs", "protonet-omniglot"], "different data"),
    ],
)
def test_a_doubtful_comparison_is_refused(groups, cause):
    with pytest.raises(FewShotError, match=cause):
        compare(*groups)

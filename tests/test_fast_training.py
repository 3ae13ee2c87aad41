"""The settings that shorten training, pre-training, and starting from another run."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    class_folders,
    episode_of,
    noise_set,
    randn,
    same_weights,
    tiny_recipe,
)
from hypothesis import given
from hypothesis import strategies as st
from timm.optim import muon

from fsl_core import (
    FewShotError,
    OutOfTime,
    Protocol,
    Stage,
    load,
    make_recipe,
    read_record,
    run,
    train,
)
from fsl_core.augment import NOISE_WIDTH, erase, resized_crop, shuffle
from fsl_core.backbones import Backbone, conv, conv4
from fsl_core.methods import METHODS, ProtoNet, WPNet
from fsl_core.recipes.suited import suited
from fsl_core.runner.diagnostics import operations
from fsl_core.speed import precision
from fsl_core.speed.trainer import FastTrainer
from fsl_core.training.objective import Objective

CPU = torch.device("cpu")
small = st.integers(1, 4)


def fit(method, stage, size=32, **options):
    sets = load("glyphs", "train", size), load("glyphs", "val", size)
    return train(
        method, *sets, stage, validation=Protocol(episodes=2), device="cpu", **options
    )


@given(ways=st.integers(2, 4), shots=small, queries=small, tasks=small)
def test_every_image_takes_its_turn_and_is_never_its_own_support(
    ways, shots, queries, tasks
):
    turns = shots + queries
    stage = Stage(1, ways, shots, queries, splits=99, one_shot_splits=99, tasks=tasks)
    rows = torch.arange(tasks * ways * turns)
    episode = stage.pack(rows, rows)
    found = episode.as_tasks(rows)
    assert found.ways == ways
    assert len(found.support) == 2 * turns * tasks
    for support, asked in zip(found.support, found.queries, strict=True):
        assert not set(support.tolist()) & set(asked.tolist())
        classes = episode.labels[torch.cat([support, asked])]
        assert torch.equal(
            classes - classes.min(), torch.cat([found.labels, found.truth])
        )
    usual, one_shot = found.support.chunk(2)
    assert set(usual.flatten().bincount().tolist()) == {shots}
    assert {len(support.unique()) for support in one_shot} == {ways}


def test_the_loss_over_splits_is_the_mean_of_plain_episodes():
    method, points = ProtoNet(torch.nn.Identity()), randn(2, 3, 4)  # (class, image, D)

    def plain(support, queries):
        features = torch.cat(
            [points[:, part].flatten(0, 1) for part in (support, queries)]
        )
        return episode_of(features, ways=2, shots=len(support))

    parts = [
        plain([0, 1], [2]),
        plain([1, 2], [0]),
        plain([2, 0], [1]),
        plain([0], [2]),
    ]
    expected = torch.stack([method.loss(part)["loss"] for part in parts]).mean()
    found = method.loss(replace(parts[0], splits=3, one_shot_splits=1))["loss"]
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", ["wpnet", "fan", "mcp", "blend"])
def test_a_methods_own_loss_uses_every_split(name):
    method = tiny_recipe(name).build(classes=2).double().eval()
    images = randn(4, 3, 16, 16)
    first, swapped = (
        episode_of(x, ways=2, shots=1) for x in (images, images.roll(2, 0))
    )
    both = method.loss(replace(first, splits=2))["loss"]
    torch.testing.assert_close(
        2 * both, method.loss(first)["loss"] + method.loss(swapped)["loss"]
    )


@given(steps=st.integers(1, 50), sizes=st.lists(st.integers(16, 99), max_size=4))
def test_images_grow_in_equal_parts_and_end_at_full_size(steps, sizes):
    stage = Stage(steps * (len(sizes) + 1), early_sizes=tuple(sizes))
    found = [stage.phase(step, 84).image_size for step in range(stage.steps)]
    assert found == [min(size, 84) for size in (*sizes, 84) for _ in range(steps)]
    assert replace(stage, steps=steps).phase(steps - 1, 84).image_size == 84


def test_the_network_sees_each_size_and_the_work_counts_them():
    method, seen = ProtoNet(conv4(8)), []
    stage, data = (
        Stage(4, shots=1, queries=1, early_sizes=(16,)),
        load("glyphs", "train", 32),
    )
    work = [
        operations(method, images, replace(stage, early_sizes=()), CPU)
        for images in (load("glyphs", "train", 16), data)
    ]
    assert operations(method, data, stage, CPU) == sum(work) // 2
    method.backbone.register_forward_pre_hook(
        lambda layer, x: seen.append(x[0].shape[-1]) if layer.training else None
    )
    fit(method, stage)
    assert seen == [16, 16, 32, 32]


@pytest.mark.parametrize(
    ("setting", "frozen"),
    [
        ({"freeze_blocks": (0.5,)}, lambda name: name.startswith("backbone.0.")),
        ({"freeze_norm_after": 2}, lambda name: "running" in name or "tracked" in name),
    ],
)
def test_what_is_frozen_stops_changing_and_nothing_else_does(setting, frozen):
    stage = Stage(
        4, shots=1, queries=1, optimizer="muon", schedule="constant", validations=1
    )
    halfway = ProtoNet(conv4(8))
    whole = copy.deepcopy(halfway)
    fit(halfway, replace(stage, steps=2), untrained=True)
    fit(whole, replace(stage, **setting), untrained=True)
    for name, tensor in whole.state_dict().items():
        assert torch.equal(tensor, halfway.state_dict()[name]) == frozen(name), name
    assert all(parameter.requires_grad for parameter in whole.parameters())


def test_a_frozen_block_gives_the_same_maps():
    block, images = conv4(8)[0].eval(), torch.rand(9, 3, 84, 84)
    expected = block(images)
    torch.testing.assert_close(block.requires_grad_(False)(images), expected)


def test_muon_moves_filters_by_an_orthogonal_matrix_and_the_rest_by_adam():
    torch.manual_seed(0)
    method, data = ProtoNet(conv4(8)), noise_set([10] * 5, side=32)
    stage = Stage(
        10, shots=5, queries=5, optimizer="muon", muon_lr=0.5, muon_decay=0, lr=0.01
    )
    before, function = copy.deepcopy(method), muon.zeropower_via_newtonschulz
    FastTrainer(method, stage, data).step(data.images, data.labels, torch.empty(0))
    (filters, scale, _), (old_filters, old_scale, _) = (
        m.backbone[1].parameters() for m in (method, before)
    )
    # Five Newton-Schulz steps bring the singular values near 1, and not exactly to it.
    singular_values = torch.linalg.svdvals((filters - old_filters).flatten(1)) / 0.5
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.3
    torch.testing.assert_close(
        (scale - old_scale).abs(), torch.full((8,), 0.01), atol=1e-4, rtol=0
    )
    assert muon.zeropower_via_newtonschulz is function


def test_clipping_bounds_a_step():
    method, data = ProtoNet(conv4(8)), noise_set([2] * 5)
    before = torch.nn.utils.parameters_to_vector(
        p.contiguous() for p in method.parameters()
    )
    stage = Stage(1, shots=1, queries=1, optimizer="sgd", lr=1, clip=1e-3)
    FastTrainer(method, stage, data).step(data.images, data.labels, torch.empty(0))
    after = torch.nn.utils.parameters_to_vector(
        p.contiguous() for p in method.parameters()
    )
    assert (after - before).abs().max().item() == pytest.approx(1e-3, rel=1e-3)


def test_the_class_loss_equals_its_definition():
    method, images = ProtoNet(conv4(8)).double().eval(), randn(4, 3, 32, 32)
    stage = Stage(1, ways=2, shots=1, queries=1, class_loss=0.3)
    objective = Objective(method, stage, noise_set([2] * 7, side=32)).double()
    weight = objective.classifier.weight.data = randn(7, 8)
    classes, maps = torch.tensor([6, 2, 6, 2]), method.backbone(images)
    each = [
        F.cross_entropy(maps[:, :, i, j] @ weight.T, classes)
        for i in (0, 1)
        for j in (0, 1)
    ]
    expected = method.loss(episode_of(images, 2, 1))["loss"] + 0.3 * sum(each) / 4
    torch.testing.assert_close(objective(images, classes)["loss"], expected)


def test_a_run_with_every_setting_resumes_exactly(tmp_path):
    settings = {
        "image_size": 20,
        "early_sizes": 16,
        "class_loss": 1,
        "freeze_norm_after": 3,
    }
    recipe = tiny_recipe("protonet", steps=4, **settings, **{"pretrain.steps": 2})
    for _ in range(4):
        with pytest.raises(OutOfTime):
            run(recipe, tmp_path, time_limit=0, device="cpu")
    resumed, unbroken = run(recipe, tmp_path, device="cpu"), run(recipe, device="cpu")
    assert same_weights(resumed.method, unbroken.method)
    assert same_weights(read_record(tmp_path).load_method(), unbroken.method)


@pytest.mark.parametrize("name", [name for name in METHODS if name != "pretrained"])
def test_pretraining_reaches_any_methods_backbone(name):
    # The later stages barely move, so any change is the pre-training's.
    still = {
        "steps": 1,
        "validations": 1,
        "optimizer": "sgd",
        "lr": 1e-12,
        "test_shots": 1,
    }
    pretraining = {"pretrain.steps": 2, "pretrain.lr": 0.1, "pretrain.batch_size": 16}
    recipe = tiny_recipe(name, test_episodes=2, **still, **pretraining)
    trained = run(recipe)
    assert next(iter(trained.record["stages"])) == "pretrain"
    assert trained.record["steps"] == 1 + len(recipe.stages)
    untrained = recipe.build(trained.record["data"]["train"]["classes"])
    weights = (m.feature_extractor().parameters() for m in (trained.method, untrained))
    pairs = zip(*weights, strict=True)
    assert max((new - old).abs().max() for new, old in pairs) > 1e-5


@pytest.mark.parametrize(
    ("name", "control"),
    [
        ("fan", {"bias": False, "squared_error": "none"}),
        ("wpnet", {"weighting": "none"}),
    ],
)
def test_a_method_and_its_control_pretrain_once(name, control, tmp_path):
    # In bfloat16, a ResNet's gradients on such small images do not repeat exactly.
    settings = {
        "steps": 2,
        "optimizer": "adam",
        "mixed_precision": False,
        "pretrain.steps": 2,
    }
    recipe, said = tiny_recipe(name, **settings), []
    run(recipe, tmp_path / "first", shared=tmp_path, device="cpu")
    recipe = recipe.override(**control)
    sharing = run(
        recipe, tmp_path / "second", shared=tmp_path, device="cpu", log=said.append
    )
    assert sum(line.startswith("Resuming") for line in said) == 1
    assert same_weights(sharing.method, run(recipe, device="cpu").method)


def test_init_copies_a_backbone_and_remembers_what_it_saw(tmp_path):
    photos = class_folders(tmp_path / "photos", 20, 7)
    source = run(tiny_recipe("baseline", photos, batch_size=8), tmp_path / "source")
    still = {"optimizer": "sgd", "lr": 1e-30}
    second = run(
        tiny_recipe("wpnet", init=tmp_path / "source", **still), tmp_path / "second"
    )
    pairs = zip(
        *(each.method.backbone.parameters() for each in (source, second)), strict=True
    )
    assert all(torch.allclose(first, other) for first, other in pairs)
    assert (
        second.record["data"]["init"]["weights_sha256"]
        == source.record["weights_sha256"]
    )
    assert str(tmp_path) not in (tmp_path / "second/record.json").read_text()
    assert len(second.record.unseen(load(photos, "unseen", 16)).class_names) == 5


def test_init_refuses_a_run_that_saw_the_test_classes_or_has_another_backbone(tmp_path):
    photos = class_folders(tmp_path / "photos", 21, 7)
    run(tiny_recipe("protonet", photos), tmp_path / "source")
    with pytest.raises(FewShotError, match="backbone differs"):
        run(tiny_recipe("mmbogec", init=tmp_path / "source"))
    # Moving one class to the end deals the others into different splits.
    (photos / "class000").rename(photos / "zebra")
    with pytest.raises(FewShotError, match="has seen 5 of the test classes"):
        run(tiny_recipe("protonet", photos, init=tmp_path / "source"))


def test_another_backbone_drops_the_defaults_that_it_rules_out():
    recipe = suited(make_recipe("cmtl", "miniimagenet", backbone="conv4"))
    transfer, metric = recipe.stages
    assert transfer.early_sizes == metric.freeze_blocks == ()


def test_a_subclass_keeps_the_temperature_of_its_recipes_own_backbone():
    class Mine(WPNet):
        pass

    recipe = make_recipe("wpnet", "miniimagenet", "paper").with_method(Mine)
    assert suited(recipe).options["temperature"] == 1


def test_a_backbone_with_a_global_pool_trains_any_method_on_small_images():
    settings = {"image_size": 32, "early_sizes": 16, "steps": 2, "optimizer": "adam"}
    record = run(tiny_recipe("simpleshot", backbone="resnet10", **settings)).record
    assert record["steps"] == 2


def test_a_strided_layer_on_one_pixel_gets_its_true_gradient_in_bfloat16(monkeypatch):
    monkeypatch.setattr(precision, "half_precision", lambda device: torch.bfloat16)
    layer = conv(64, 128, stride=2)
    method, maps = ProtoNet(Backbone(layer)), randn(25, 64, 1, 1).float()
    shapes = []
    expected = method.embed(maps)
    (slope,) = torch.autograd.grad(expected.square().sum(), layer.weight)
    layer.register_forward_hook(lambda _, inputs, out: shapes.append(inputs[0].shape))
    with precision.on_device(method, Stage(1), torch.device("cpu"), compile=False):
        found = method.embed(maps)
        found.square().sum().backward()
        assert (found - expected).norm() < 0.01 * expected.norm()
        assert (layer.weight.grad - slope).norm() < 0.01 * slope.norm()
    method.embed(maps)
    assert [shape[-1] for shape in shapes] == [2, 1]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("fan", {"image_size": 32, "early_sizes": 16}, "--early-sizes none"),
        ("baseline", {"image_size": 32, "early_sizes": 16}, "--early-sizes none"),
        ("maml", {"freeze_blocks": 0.5}, "--freeze-blocks none"),
        ("maml", {"class_loss": 1}, "--class-loss 0"),
        ("protonet", {"pretrain.lr": 0.1}, "needs --pretrain.steps"),
        ("protonet", {"early_sizes": 8}, "16 or more"),
        ("protonet", {"init": "nowhere"}, "is missing"),
    ],
)
def test_a_setting_that_cannot_apply_names_its_remedy(name, settings, message):
    with pytest.raises(FewShotError, match=message):
        run(tiny_recipe(name, **settings))


@given(seed=st.integers(0, 99))
def test_the_new_transforms_do_what_they_say(seed):
    noise = (
        2 * torch.rand(1, NOISE_WIDTH, generator=torch.Generator().manual_seed(seed))
        - 1
    )
    places = torch.linspace(0, 1, 100)
    rows, columns = torch.meshgrid(places, places, indexing="ij")
    image = torch.stack([rows, columns, rows * columns])[None]

    window = resized_crop(image, noise)[0, :2]
    height, width = window.amax((1, 2)) - window.amin((1, 2))
    assert 0.079 < height * width <= 1
    assert 0.74 < width / height < 1.35
    # A window that left the image would repeat its edge.
    assert (window[0, :, 0].diff()[2:-2] > 0).all()

    erased = erase(image, noise)
    box = (erased != image).any(1)[0]
    assert 0.14**2 < box.float().mean() < 0.56**2
    assert len(erased[0][:, box].unique(dim=1).T) == 1

    assert torch.equal(shuffle(image, noise).sort(1).values, image.sort(1).values)

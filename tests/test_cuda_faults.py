"""What the CUDA path must get right, as far as a CPU can check it."""

import json
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import gpu as gpu_benchmark
import pytest
import torch
import torch.nn.functional as F
from helpers import noise_set, same_weights, save_image, tiny_recipe
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fsl_core import Stage, augment, evaluate, run, train
from fsl_core.jobs import training
from fsl_core.methods import METHODS, ProtoNet, maml
from fsl_core.runner import diagnostics, pipeline
from fsl_core.speed import graph, precision
from fsl_core.speed.trainer import FastTrainer
from fsl_core.system import cuda, devices

CPU, GPU = torch.device("cpu"), torch.device("cuda", 1)


def test_an_ordinary_photo_needs_no_heic_package(tmp_path):
    code = "import sys; sys.modules['pillow_heif'] = None;"
    code += "from fsl_core.data import read_image;"
    photo = save_image(tmp_path / "a.png")
    subprocess.run(
        [sys.executable, "-c", f"{code} read_image(sys.argv[1], 8)", photo], check=True
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "muon"])
def test_training_survives_an_overflow_in_its_first_step(optimizer, monkeypatch):
    monkeypatch.setattr(precision, "half_precision", lambda device: torch.float16)
    # Memory that is never written then holds NaN.
    monkeypatch.setattr(
        torch, "empty_like", lambda like: torch.full_like(like, torch.nan)
    )
    method, data = ProtoNet(), noise_set([4] * 5)
    stepper = FastTrainer(
        method, Stage(3, shots=1, queries=1, optimizer=optimizer), data
    )
    batch = data.images[:10], data.labels[:10], torch.zeros(0, 10, 6)
    overflows = [
        p.register_hook(lambda gradient: gradient / 0) for p in method.parameters()
    ]
    stepper.step(*batch)
    for hook in overflows:
        hook.remove()
    stepper.step(*batch)
    assert stepper.scaler.get_scale() < 2**16
    assert all(parameter.isfinite().all() for parameter in method.parameters())


def test_only_what_declares_it_is_replayed():
    class Layer(nn.Module):
        pass

    class Mine(ProtoNet):
        pass

    class Declared(ProtoNet):
        replayable = True

    assert graph.can_replay(Declared(nn.Sequential(nn.Conv2d(3, 4, 3))))
    assert not graph.can_replay(Mine())
    assert not graph.can_replay(ProtoNet(nn.Sequential(Layer())))


@pytest.mark.parametrize("name", [name for name in METHODS if name != "pretrained"])
def test_every_stage_of_the_packages_methods_is_replayed(name):
    recipe = tiny_recipe(name, **{"pretrain.steps": 1})
    method = recipe.build(5)
    assert all(
        graph.can_replay(pipeline.trained_part(method, s.name, 5, 16))
        for s in recipe.stages
    )


def test_a_failed_capture_changes_nothing(monkeypatch):
    recipe, said = tiny_recipe("protonet", freeze_blocks=()), []
    expected = run(recipe, device="cpu")

    class WithGraphs(FastTrainer):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._use_graph = True

    monkeypatch.setattr(training, "FastTrainer", WithGraphs)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", MagicMock())
    monkeypatch.setattr(
        torch.cuda, "graph", MagicMock(side_effect=RuntimeError("no capture"))
    )
    assert same_weights(
        run(recipe, device="cpu", log=said.append).method, expected.method
    )
    assert sum("without a CUDA graph" in line for line in said) == 1


def test_the_users_cudnn_settings_hold_during_training_and_after(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    seen, method, data = set(), ProtoNet(), noise_set([20] * 5)
    cudnn = torch.backends.cudnn
    method.backbone.register_forward_hook(
        lambda *_: seen.add((cudnn.deterministic, cudnn.benchmark))
    )
    train(method, data, data, Stage(steps=1))
    assert seen == {(True, False)} and cudnn.deterministic


@pytest.mark.skipif(torch.__version__ < "2.9", reason="the setting is newer")
def test_true_float32_covers_matrix_products_and_puts_all_back():
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    with (
        cuda._setting(convolutions, "fp32_precision", "ieee"),
        cuda._setting(products, "fp32_precision", "tf32"),
    ):
        assert evaluate(ProtoNet(), noise_set([20] * 5), episodes=2).accuracy > 0
        with cuda.true_float32(GPU):
            assert (convolutions.fp32_precision, products.fp32_precision) == (
                "ieee",
                "ieee",
            )
        assert products.fp32_precision == "tf32"


@pytest.fixture
def second_gpu(monkeypatch):
    """Stands in for `torch.cuda`, and notes what is asked of it."""
    pretend = MagicMock()
    monkeypatch.setattr(torch, "cuda", pretend)
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices: nullcontext())
    return pretend


def test_the_stream_and_the_generator_are_the_named_gpus(second_gpu):
    with cuda.side_stream(GPU) as stream, cuda.seeded(7, GPU):
        cuda.set_random_state(cuda.random_state(GPU), GPU)
    second_gpu.Stream.assert_called_once_with(GPU)
    second_gpu.stream.assert_called_once_with(stream)
    assert {call.args for call in second_gpu.device.call_args_list} == {(GPU,)}
    second_gpu.manual_seed.assert_called_once_with(7)
    second_gpu.set_rng_state.assert_called_once_with(second_gpu.get_rng_state(GPU), GPU)


def test_torchs_own_cache_counts_as_free(second_gpu):
    second_gpu.mem_get_info.return_value = 3, 100
    (
        second_gpu.memory_reserved.return_value,
        second_gpu.memory_allocated.return_value,
    ) = 90, 30
    assert devices.spare_bytes(GPU) == 21


def test_mamls_work_is_the_same_batched_or_not(monkeypatch):
    recipe, data = tiny_recipe("maml", ways=10), noise_set([5] * 10)
    subject = recipe.build(10), data, recipe.stages[0], CPU
    batched = diagnostics.operations(*subject)
    monkeypatch.setattr(maml, "MOST_BATCHED_PIXELS", 0)
    assert batched == pytest.approx(diagnostics.operations(*subject), rel=0.01)


@given(seed=st.integers(0, 99), size=st.integers(4, 20))
def test_a_clamped_grid_is_border_padding(seed, size):
    generator = torch.Generator().manual_seed(seed)
    images = torch.rand(2, 3, size, size, generator=generator)
    linear, offset = torch.rand(2, 2, 3, generator=generator).split([2, 1], dim=2)
    affine = torch.cat([torch.eye(2) + linear, offset], dim=2)
    grid = F.affine_grid(affine, images.shape, align_corners=False)
    expected = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    ours = augment._resample(images, linear, offset[..., 0], "bilinear", "border")
    assert torch.allclose(ours, expected, atol=1e-5)


def test_the_gpu_benchmark_keeps_its_rows_when_one_fails(tmp_path, monkeypatch):
    measure = MagicMock(
        side_effect=[[{"method": "first"}], RuntimeError("no compiler")]
    )
    monkeypatch.setattr(gpu_benchmark, "measure", measure)
    monkeypatch.setattr(gpu_benchmark, "GPU", SimpleNamespace(type="mps"))
    gpu_benchmark.write_report(
        [(None, 1, False), (None, 1, True)], tmp_path / "report.json"
    )
    assert json.loads((tmp_path / "report.json").read_text())["rows"] == [
        {"method": "first"}
    ]

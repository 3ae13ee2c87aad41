"""The paths that only CUDA takes.

The rest of the suite also runs on a GPU where there is one.
"""

import pytest
import torch
from helpers import tiny_recipe

from fsl_core import OutOfTime, Stage, evaluate, load, make_recipe, run, train
from fsl_core.methods import METHODS, ProtoNet
from fsl_core.speed import feed, precision
from fsl_core.training import step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
QUICK = make_recipe("protonet", "glyphs", "quick")


def losses(recipe):
    stages = run(recipe).record["stages"].values()
    return [point["loss"] for stage in stages for point in stage["curve"]]


@pytest.mark.parametrize("name", [name for name in METHODS if name != "pretrained"])
def test_a_graph_takes_the_same_steps_as_plain_calls(name, monkeypatch):
    # Plain SGD in float32, since Adam magnifies rounding in gradients near zero.
    monkeypatch.setattr(precision, "half_precision", lambda device: None)
    settings = {
        "optimizer": "sgd",
        "lr": 1e-4,
        "augment": "shift,warp,flip,turn,colour",
    }
    recipe = tiny_recipe(name, steps=8, validations=8, **settings)
    replayed = losses(recipe)
    monkeypatch.setattr(step, "WARM_UP_STEPS", 10**9)
    assert replayed == pytest.approx(losses(recipe), rel=0.03)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_learns_across_a_stop(dtype, monkeypatch, tmp_path):
    monkeypatch.setattr(precision, "half_precision", lambda device: dtype)
    with pytest.raises(OutOfTime):
        run(QUICK, tmp_path, time_limit=0)
    assert run(QUICK, tmp_path).record.result(shots=1).accuracy > 0.75


def test_only_the_backbone_runs_in_half_precision():
    seen = set()

    class Watched(ProtoNet):
        def adapt(self, support, labels, ways, generators=()):
            seen.add(("distances", support.dtype, torch.is_autocast_enabled()))
            return super().adapt(support, labels, ways)

    method = Watched()
    method.backbone[0].register_forward_hook(
        lambda m, i, out: seen.add(("maps", out.element_size()))
    )
    train(method, load("glyphs", "train"), load("glyphs", "val"), Stage(steps=5))
    assert seen == {("distances", torch.float32, False), ("maps", 2), ("maps", 4)}


def test_images_that_do_not_fit_are_fed_from_the_host(monkeypatch):
    monkeypatch.setattr(feed, "spare_bytes", lambda device: 0)
    assert run(QUICK).record.result(shots=1).accuracy > 0.75


def test_a_gpu_gives_the_cpus_result():
    method, data = run(QUICK).method, load("glyphs", "test")
    cpu, cuda = (evaluate(method, data, device=device) for device in ("cpu", "cuda"))
    assert cpu.episodes_hash == cuda.episodes_hash
    assert abs(cpu.correct - cuda.correct).sum() <= 3

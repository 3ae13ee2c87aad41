"""The order of a GPU's runs, what happens when one goes wrong, and how their records
are shown.
"""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT

from fsl_core import OutOfTime, recorded
from fsl_core.book import gpu_records
from fsl_core.experiments import reproduce
from fsl_core.experiments.table import EXPERIMENTS, FIRST_ON_A_GPU
from fsl_core.recipes import follows_paper, make_recipe
from fsl_core.recipes.estimates import estimated_seconds
from fsl_core.runner import records

PAPERS = ("fan", "wpnet", "mmbogec", "mcp", "cmtl")


def test_the_first_runs_fit_twenty_minutes_and_cover_every_paper():
    assert EXPERIMENTS[: len(FIRST_ON_A_GPU)] == FIRST_ON_A_GPU
    assert sum(estimated_seconds(e.recipe) for e in FIRST_ON_A_GPU) < 18 * 60
    protonet, *others = (e.recipe for e in FIRST_ON_A_GPU)
    assert follows_paper(protonet) and protonet.test_shots == (5,)
    assert [r.method for r in others] == [paper for paper in PAPERS for _ in range(2)]
    for method, control in zip(others[::2], others[1::2], strict=True):
        assert (method.stages, method.tests) == (control.stages, control.tests)
        assert method.scale == "paper" and not follows_paper(method)
        own = make_recipe(method.method, "miniimagenet", "paper")
        assert str(method.build(64).feature_extractor()) == str(
            own.build(64).feature_extractor()
        )


@pytest.mark.parametrize("data", ["miniimagenet", "cifar-fs", "omniglot"])
def test_a_cpus_estimate_is_near_the_recorded_time(data, monkeypatch):
    monkeypatch.setattr(
        "fsl_core.recipes.estimates.half_precision", lambda device: None
    )
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    record = recorded(f"protonet-{data}")
    assert (
        0.5
        < estimated_seconds(record.recipe, torch.device("cpu"))
        / record["train_seconds"]
        < 2
    )


@pytest.fixture
def work_through(monkeypatch, tmp_path):
    """Run the plan's first three on a pretend H100.

    `troubles` are what the first one raises.
    """
    monkeypatch.setattr(reproduce, "pick_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr(reproduce, "slowdown", lambda device: 1)
    plan = FIRST_ON_A_GPU[:3]

    def call(*troubles):
        order, troubles = [], list(troubles)

        def run(recipe, out, **options):
            order.append([e.name for e in plan].index(out.name))
            if order[-1] == 0 and troubles:
                raise troubles.pop(0)
            shutil.copytree(ROOT / "data/results/protonet-omniglot", out)
            return SimpleNamespace(record=SimpleNamespace(results=[]))

        monkeypatch.setattr(reproduce, "run", run)
        failed = reproduce.reproduce(
            plan, tmp_path / "results", tmp_path / "work", 1200
        )
        return order, failed, len(list(tmp_path.glob("results/*/record.json")))

    return call


def test_a_crash_loses_no_other_record_and_is_tried_again(work_through):
    order, failed, finished = work_through(torch.OutOfMemoryError("full"))
    assert (order, failed, finished) == ([0, 1, 2], [FIRST_ON_A_GPU[0].name], 2)
    assert work_through() == ([0], [], 3)


def test_a_far_slower_run_waits_for_the_others(work_through):
    assert work_through(OutOfTime("", steps_left=19_000)) == ([0, 1, 2, 0], [], 3)


def test_a_slow_run_that_is_half_done_may_finish(work_through):
    assert work_through(OutOfTime("", steps_left=5_000)) == ([0, 0, 1, 2], [], 3)


def test_gpu_records_are_shown_once_they_exist(tmp_path, monkeypatch):
    record = recorded("protonet-cifar-fs")
    monkeypatch.setattr(records, "results_dir", lambda: tmp_path)
    assert "has no such run" in gpu_records.gpu_runs("mcp").text
    (tmp_path / "mcp-miniimagenet-reduced").mkdir()
    stand_in = json.dumps(record.fields | {"device": "A card"})
    (tmp_path / "mcp-miniimagenet-reduced/record.json").write_text(stand_in)
    shown = gpu_records.gpu_runs("mcp").text
    assert f"{100 * record.result(5).accuracy:.2f}" in shown and "A card" in shown
    assert "|" not in gpu_records.gpu_runs("fan").text

"""One measurement of our ProtoNet, set up as the command line sets it up."""

import statistics
from typing import Any

import torch
from job import job, reply, seconds, shares_of_time

from fsl_core import ImageSet, Stage, evaluate, load, make_recipe, run
from fsl_core.methods import ProtoNet
from fsl_core.runner.diagnostics import operations
from fsl_core.speed.feed import feed
from fsl_core.speed.precision import on_device
from fsl_core.speed.trainer import FastTrainer
from fsl_core.system.devices import keep_freed_memory

CPU = torch.device("cpu")


def images() -> ImageSet:
    return load(job["folder"], "unseen", job["size"])


def train() -> dict[str, Any]:
    stage = Stage(10**6, queries=job["queries"], mixed_precision=job["mixed"])
    method = ProtoNet()
    data = images()
    work = operations(method, data, Stage(1, queries=job["queries"]), CPU)
    with on_device(method, stage, CPU, compile=False):
        trainer = FastTrainer(method, stage, data)
        batches = feed(stage.sampler(data, 0), stage, 0, CPU)

        def step() -> None:
            trainer.step(*next(batches))

        times = [seconds(step) for _ in range(job["steps"])]
        shares = shares_of_time(step)
    median = statistics.median(times[3:])
    return {"seconds": median, "operations": work, "shares": shares}


def test() -> dict[str, Any]:
    def from_files() -> None:
        evaluate(ProtoNet(), images(), shots=5, episodes=job["episodes"], device=CPU)

    return {"seconds": seconds(from_files)}


def to_accuracy() -> dict[str, Any]:
    """Train the default recipe for longer and longer, until it reaches the target."""
    curve = []
    for steps in job["lengths"]:
        recipe = make_recipe("protonet", "cifar-fs", steps=steps, validations=1)
        record = run(recipe, device=CPU).record
        found = [record.result(shots).accuracy for shots in (1, 5)]
        curve.append(
            {"steps": steps, "seconds": record["train_seconds"], "accuracy": found}
        )
        if all(own >= aim for own, aim in zip(found, job["target"], strict=True)):
            break
    return {"curve": curve}


def matrix_rate() -> dict[str, Any]:
    """The faster of the two libraries through which torch can multiply matrices."""
    a = torch.randn(2048, 2048).to(torch.bfloat16 if job["mixed"] else torch.float32)
    maps = a.view(1, 32, 64, 2048).permute(0, 3, 1, 2)
    ways = [lambda: a @ a, lambda: torch.conv2d(maps, a[..., None, None])]
    return {"seconds": min(map(seconds, ways * 5)), "operations": 2 * 2048**3}


keep_freed_memory()
reply(globals()[job["task"]]())

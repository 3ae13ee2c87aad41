"""One measurement of fsl_core, set up as its command line sets it up. Prints JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from fsl_core import Evaluator, ImageSet, Protocol, Stage, evaluate, load
from fsl_core.methods import ProtoNet
from fsl_core.runner.diagnostics import operations
from fsl_core.speed.feed import feed
from fsl_core.speed.precision import on_device
from fsl_core.speed.trainer import FastTrainer
from fsl_core.system.devices import keep_freed_memory

job, CPU = json.loads(sys.argv[1]), torch.device("cpu")


def timed(action: Callable[[], Any]) -> dict[str, Any]:
    started, repeats = time.perf_counter(), job.get("repeats", 1)
    for _ in range(repeats):
        action()
    return {"seconds": (time.perf_counter() - started) / repeats}


def images() -> ImageSet:
    return load(job["folder"], "unseen", job["size"])


def train() -> dict[str, Any]:
    stage, method, data = (
        Stage(10**6, queries=job["queries"], mixed_precision=job["mixed"]),
        ProtoNet(),
        images(),
    )
    sampler, work = stage.sampler(data, 0), operations(method, data, stage, CPU)
    # A long run touches every image, so they all count towards the peak memory.
    data.images.max()
    with on_device(method, stage, CPU, compile=False):
        trainer, batches = (
            FastTrainer(method, stage, data),
            feed(sampler, stage, 0, CPU),
        )
        times = [
            timed(lambda: trainer.step(*next(batches)))["seconds"]
            for _ in range(job["steps"])
        ]
        with torch.profiler.profile() as profiler:
            trainer.step(*next(batches))
    costs = {event.key: event.self_cpu_time_total for event in profiler.key_averages()}
    kinds = {"convolution": "conv", "batch norm": "norm", "pooling": "pool"}
    shares = {
        k: sum(t for op, t in costs.items() if word in op) for k, word in kinds.items()
    }
    shares = {
        kind: round(share / sum(costs.values()), 3) for kind, share in shares.items()
    }
    return {
        "seconds": statistics.median(times[3:]),
        "operations": work,
        "shares": shares,
    }


def test() -> dict[str, Any]:
    return timed(
        lambda: evaluate(
            ProtoNet(), images(), shots=5, episodes=job["episodes"], device=CPU
        )
    )


def features_only() -> dict[str, Any]:
    data, method = images(), ProtoNet()
    method.embed = lambda x: torch.randn(len(x), 64 * (job["size"] // 16) ** 2)
    evaluator = Evaluator(method, data, CPU)
    for rows in torch.arange(len(data)).split(1000):
        evaluator.features(rows)
    return timed(lambda: evaluator(Protocol(shots=5, episodes=job["episodes"])))


def embed() -> dict[str, Any]:
    method, data = ProtoNet(), images()
    return timed(
        lambda: Evaluator(method, data, CPU).features(torch.arange(job["images"]))
    )


def open_splits() -> dict[str, Any]:
    return timed(
        lambda: [load(job["data"], split) for split in ("train", "val", "test")]
    )


def matrix_rate() -> dict[str, Any]:
    """The faster of the two libraries through which torch can multiply 2,048-square
    matrices.
    """
    a = torch.randn(2048, 2048).to(torch.bfloat16 if job["mixed"] else torch.float32)
    maps, filters = a.view(1, 32, 64, 2048).permute(0, 3, 1, 2), a[..., None, None]
    ways = [lambda: a @ a, lambda: torch.conv2d(maps, filters)]
    return {
        "seconds": min(timed(way)["seconds"] for way in ways * 5),
        "operations": 2 * 2048**3,
    }


keep_freed_memory()
found = globals()[job["task"]]()
# getrusage would report the parent's peak if that were higher.
kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(json.dumps(found | {"peak_bytes": 1024 * int(kilobytes)}))

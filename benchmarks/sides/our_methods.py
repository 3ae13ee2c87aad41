"""Time a training step and test episodes of each of our methods."""

from dataclasses import replace
from typing import Any

import torch
from job import (
    QUERIES,
    SHOTS,
    TEST_EPISODES,
    WAYS,
    fastest,
    job,
    noise_images,
    reply,
    shares_of_time,
)

from fsl_core import ImageSet, Method, Stage, evaluate, methods
from fsl_core.speed.feed import feed
from fsl_core.speed.precision import on_device
from fsl_core.speed.trainer import FastTrainer
from fsl_core.system.devices import half_precision, keep_freed_memory

CPU = torch.device("cpu")
Shares = dict[str, float]
CLASSIFIERS = ("simpleshot", "baseline", "baseline++", "cmtl")


def build(name: str, size: int) -> Method:
    return {
        "matching": lambda: methods.MatchingNet(),
        "relation": lambda: methods.RelationNet(size),
        "simpleshot": lambda: methods.SimpleShot(WAYS, size),
        "baseline": lambda: methods.Baseline(WAYS, size),
        "baseline++": lambda: methods.BaselinePlus(WAYS, size),
        "maml": lambda: methods.MAML(size, inner_steps=3, test_inner_steps=6),
        "gnn": lambda: methods.GNN(size),
        "dn4": lambda: methods.DN4(pools=3),
        "fan": lambda: methods.FAN(size),
        "wpnet": lambda: methods.WPNet(),
        "mmbogec": lambda: methods.MMBOGEC(width=8, growth=2),
        "mcp": lambda: methods.MCP(pools=3),
        "cmtl": lambda: methods.CMTL(WAYS, size).transfer,
    }[name]()


def time_step(method: Method, stage: Stage, data: ImageSet) -> tuple[float, Shares]:
    with on_device(method, stage, CPU, compile=False):
        trainer = FastTrainer(method, stage, data)
        batches = feed(stage.sampler(data, 0), stage, 0, CPU)

        def step() -> None:
            trainer.step(*next(batches))

        return fastest(step), shares_of_time(step)


def measure(name: str, size: int, episodes: int) -> dict[str, Any]:
    method = build(name, size)
    data = ImageSet.from_tensors(*noise_images(episodes, size), "noise")
    batch_size = WAYS * (SHOTS + QUERIES) if name in CLASSIFIERS else 0
    stage = Stage(10**6, WAYS, SHOTS, QUERIES, batch_size)
    found: dict[str, Any] = {"parameters": sum(p.numel() for p in method.parameters())}
    shares = {}

    def test() -> None:
        evaluate(method, data, WAYS, SHOTS, QUERIES, episodes, device=CPU)

    if episodes:
        found["test"] = fastest(test, least=1) * TEST_EPISODES / episodes
        shares["test"] = shares_of_time(test)
    found["step"], shares["step"] = time_step(method, stage, data)
    # The peers train in float32, so show what is left of our lead without bfloat16.
    if half_precision(CPU):
        exact = replace(stage, mixed_precision=False)
        found["float32 step"], shares["float32 step"] = time_step(method, exact, data)
    return found | {"shares": shares}


keep_freed_memory()
measure("matching", 16, 2)  # The first calls load libraries.
reply({"cases": [measure(*case) for case in job["cases"]]})

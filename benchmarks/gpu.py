"""Time a training step of each `paper` recipe on a GPU, within a 16 GB GPU's memory.

The images are noise of miniImageNet's size, since their content does not change the
time.
"""

import argparse
import json
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fsl_core import Evaluator, ImageSet, Method, Recipe, Stage, make_recipe
from fsl_core.recipes.catalogue import CATALOGUE
from fsl_core.runner.pipeline import trained_part
from fsl_core.speed.feed import feed
from fsl_core.speed.precision import on_device
from fsl_core.speed.trainer import FastTrainer
from fsl_core.system.devices import describe
from fsl_core.system.provenance import commit, versions
from fsl_core.training.step import WARM_UP_STEPS

GPU = torch.device("cuda")
# What is left of 16 GB beside CUDA's own needs and the training images.
ALLOWED_BYTES = 13 * 2**30


def step_seconds(
    method: Method, stage: Stage, data: ImageSet, steps: int, compile: bool
) -> float:
    sampler = stage.sampler(data, 0)
    with on_device(method, stage, GPU, compile):
        trainer, batches = (
            FastTrainer(method, stage, data),
            feed(sampler, stage, 0, GPU),
        )
        for number in range(WARM_UP_STEPS + 2):
            trainer.follow_schedules(number)
            trainer.step(*next(batches))
        torch.cuda.synchronize()
        started = time.perf_counter()
        for number in range(steps):
            trainer.follow_schedules(number)
            trainer.step(*next(batches))
        torch.cuda.synchronize()
        return (time.perf_counter() - started) / steps


def measure(
    recipe: Recipe, steps: int = 20, compile: bool = False
) -> list[dict[str, Any]]:
    """Return each step time, with the peak memory of training and then testing."""
    size, labels = recipe.image_size, torch.arange(64).repeat_interleave(25)
    pixels = torch.randint(256, (len(labels), size, size, 3), dtype=torch.uint8)
    data, method, rows = ImageSet.from_tensors(pixels, labels), recipe.build(64), []
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    for stage in recipe.stages:
        part = trained_part(method, stage.name, 64, size)
        assert part is not None
        seconds = step_seconds(part, stage, data, steps, compile)
        images = stage.batch_size or stage.tasks * stage.ways * (
            stage.shots + stage.queries
        )
        row = {
            "method": recipe.method,
            "stage": stage.name,
            "images": images,
            "steps": stage.steps,
        }
        rows.append(
            row | {"compiled": compile, "milliseconds": round(1000 * seconds, 2)}
        )
    # CMTL tunes a network for every task, and the others fill at least one batch of
    # tasks.
    episodes = 3 if recipe.targets else 40
    Evaluator(method, data, GPU)(replace(recipe.tests[-1], episodes=episodes))
    return [
        row | {"peak_gib": round(torch.cuda.max_memory_allocated() / 2**30, 1)}
        for row in rows
    ]


def write_report(cases: list[tuple[Recipe, int, bool]], out: Path) -> None:
    """Measure each (recipe, steps, compile), and save as we go, so that a failure loses
    one.
    """
    rows: list[dict[str, Any]] = []
    for recipe, steps, compile in cases:
        try:
            rows += measure(recipe, steps, compile)
        except Exception:
            traceback.print_exc()
            continue
        print(rows[-1], flush=True)
        report = {"device": describe(GPU), "versions": versions(), "commit": commit()}
        out.write_text(json.dumps(report | {"rows": rows}, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("data/results/speed-gpu.json"))
    out = parser.parse_args().out
    total = torch.cuda.get_device_properties(GPU).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, ALLOWED_BYTES / total))
    five_way = make_recipe("protonet", "miniimagenet", "paper", ways=5, steps=60_000)
    papers = [name for name, entry in CATALOGUE.items() if entry.stages]
    cases = [
        (five_way, 1000, False),
        *((make_recipe(name, "miniimagenet", "paper"), 20, False) for name in papers),
        (five_way, 1000, True),
    ]
    write_report(cases, out)


if __name__ == "__main__":
    main()

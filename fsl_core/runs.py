"""Carry out a recipe from its data to its record."""

import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from . import provenance
from .data import ImageSet, load, public_name
from .devices import describe, pick_device
from .diagnostics import DIAGNOSTICS, operations
from .errors import FewShotError, choose
from .evaluation import Evaluator
from .methods import Method
from .recipes import Recipe, follows_paper
from .records import FORMAT, RECORD, WEIGHTS, Record, class_fingerprints, read_record, write_record
from .samplers import EpisodeSampler
from .training import Progress, train
from .training.checkpoint import require_same_run

UNFINISHED = "checkpoints"


class Busy(FewShotError):
    """Another process is working in the run's folder."""


@dataclass(frozen=True)
class Run:
    """A trained method, on the CPU, with its record."""

    method: Method
    record: Record


def run(
    recipe: Recipe,
    out: str | Path | None = None,
    *,
    kind: type[Method] | None = None,
    time_limit: float = math.inf,
    device: str | torch.device | None = None,
    compile: bool = False,
    log: Callable[[str], None] = lambda message: None,
) -> Run:
    """Train and test a recipe. With `out`, save there, and resume or reload the same run.

    `kind` is a subclass to train in place of the recipe's method. After `time_limit` seconds
    the run is saved and `OutOfTime` is raised.
    """
    deadline, device, commit = (
        time.monotonic() + time_limit,
        pick_device(device),
        provenance.commit(),
    )
    if kind and out:
        raise FewShotError(
            "A record cannot rebuild a subclass, so leave `out` out. To keep checkpoints of one, "
            "call `train` with `checkpoint`."
        )
    sets = {
        split: load(recipe.data, split, recipe.image_size) for split in ("train", "val", "test")
    }
    _check(recipe, sets)
    method = recipe.build(len(sets["train"].class_names), kind)
    identity = {
        "config": replace(recipe, data=public_name(recipe.data)).to_json(),
        "data": {"name": sets["train"].name} | {split: _summary(d) for split, d in sets.items()},
    }
    folder = Path(out) if out else None
    with _locked(folder) if folder else nullcontext():
        if folder and (finished := _finished(folder, identity)):
            log(f"{folder} already holds this run.")
            return Run(finished.load_method(), finished)
        scratch = folder / UNFINISHED if folder else None
        stages: dict[str, Progress] = {}
        for stage in recipe.stages:
            log(f"Training {recipe.method} for {stage.steps} steps on {describe(device)}.")
            stages[stage.name] = train(
                method.stage(stage.name),
                sets["train"],
                sets["val"],
                stage,
                validation=recipe.validation,
                seed=recipe.seed,
                checkpoint=scratch / f"{stage.name}.safetensors" if scratch else None,
                identity=identity,
                deadline=deadline,
                device=device,
                compile=compile,
                log=log,
            )
        evaluator = Evaluator(method, sets["test"], device)
        results = [
            evaluator(protocol, variant, scratch, deadline).to_json()
            for variant in method.variants()
            for protocol in recipe.tests
        ]
        fields = {
            "format": FORMAT,
            "method": kind.__name__ if kind else recipe.method,
            "scale": _scale(recipe, sets),
            "seed": recipe.seed,
            "device": describe(device),
            **_training_summary(recipe, method, sets["train"], stages, device),
            "config": identity["config"],
            "data": identity["data"]
            | {"seen_classes": class_fingerprints(sets["train"], sets["val"])},
            "versions": provenance.versions(),
            "commit": commit,
            "results": results,
            "diagnostics": {n: DIAGNOSTICS[n](evaluator, recipe.tests) for n in recipe.diagnostics},
        }
        if folder is None:
            return Run(method.eval(), Record(fields))
        record = write_record(folder, fields, method)
        shutil.rmtree(folder / UNFINISHED)
        return Run(method.eval(), record)


def _check(recipe: Recipe, sets: dict[str, ImageSet]) -> None:
    """Fail before any training if the data cannot supply an episode that the run will need."""
    for name in recipe.diagnostics:
        choose("diagnostic", name, DIAGNOSTICS)
    flags = "--ways, --shots, --queries, --batch-size"
    try:
        for stage in recipe.stages:
            stage.sampler(sets["train"], recipe.seed)
        flags = "--test-ways, --test-shots, --test-queries"
        for split, protocol in [("val", recipe.validation), *(("test", p) for p in recipe.tests)]:
            EpisodeSampler(sets[split], protocol.ways, protocol.shots, protocol.queries)
    except FewShotError as error:
        raise FewShotError(f"{error} The flags are {flags}.") from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise Busy(f"Another process is running in {folder}. Wait, or choose another.") from None
    try:
        yield
    finally:
        if (folder / RECORD).exists():
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def _finished(folder: Path, identity: dict[str, Any]) -> Record | None:
    """Return this run's record if it is there, and refuse a folder that holds anything else's."""
    if (folder / RECORD).exists():
        record = read_record(folder)
        require_same_run(folder / RECORD, record.fields, identity)
        return record
    ours = [folder / UNFINISHED / f"{name}.safetensors" for name in identity["config"]["stages"]]
    others = [*folder.glob(WEIGHTS), *folder.glob(f"{UNFINISHED}/[!.]*")]
    if others and not ours[0].exists():
        raise FewShotError(
            f"{others[0]} belongs to a different run, or this run's {ours[0]} is missing. "
            f"Choose another folder, or delete {folder} to start again."
        )
    return None


def _summary(data: ImageSet) -> dict[str, Any]:
    return {"classes": len(data.class_names), "images": len(data), "hash": data.hash}


def _scale(recipe: Recipe, sets: dict[str, ImageSet]) -> str:
    whole = all(data.complete for data in sets.values())
    short = recipe.scale == "paper" and not (whole and follows_paper(recipe))
    return "reduced" if short else recipe.scale


def _training_summary(
    recipe: Recipe, method: Method, data: ImageSet, done: dict[str, Progress], device: torch.device
) -> dict[str, Any]:
    stages: dict[str, dict[str, Any]] = {
        stage.name: {
            "steps": done[stage.name].step,
            "best_step": done[stage.name].best_step,
            "operations_per_step": operations(method.stage(stage.name), data, stage, device),
            "curve": done[stage.name].curve,
        }
        for stage in recipe.stages
    }
    steps = sum(done[name].step for name in stages)
    work = sum(done[name].step * stages[name]["operations_per_step"] for name in stages)
    return {
        "steps": steps,
        "train_seconds": round(sum(progress.seconds for progress in done.values()), 1),
        "operations_per_step": work // steps,
        "parameters": sum(parameter.numel() for parameter in method.parameters()),
        "stages": stages,
    }

"""Carry out a recipe from its data to its record."""

import hashlib
import json
import math
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from . import provenance
from .data import ImageSet, load
from .devices import describe, pick_device
from .diagnostics import DIAGNOSTICS, Subject, operations
from .errors import FewShotError, choose
from .evaluation import Evaluator
from .methods import Method
from .recipes import Recipe, follows_paper
from .records import (
    FORMAT,
    RECORD,
    WEIGHTS,
    Record,
    class_fingerprints,
    read_record,
    without_classes,
    write_record,
)
from .samplers import EpisodeSampler
from .training import Progress, train
from .training.checkpoint import copy_checkpoint, require_same_run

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
    shared: Path | None = None,
    time_limit: float = math.inf,
    device: str | torch.device | None = None,
    compile: bool = False,
    log: Callable[[str], None] = lambda message: None,
) -> Run:
    """Train and test a recipe. With `out`, save there, and resume or reload the same run.

    `kind` is a subclass to train in place of the recipe's method. After `time_limit` seconds
    the run is saved and `OutOfTime` is raised. Saved runs that are given one `shared` folder
    train a stage that they have in common only once.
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
    size, splits = recipe.image_size, ("train", "val", "test")
    sets = {split: load(recipe.data, split, size) for split in splits}
    seen = class_fingerprints(sets["train"], sets["val"])
    targets = [without_classes(load(name, "unseen", size), seen) for name in recipe.targets]
    tested = targets if targets and recipe.test_split == "test" else [sets[recipe.test_split]]
    method = recipe.build(len(sets["train"].class_names), kind)
    _check(recipe, method, sets, tested)
    data: dict[str, Any] = {"name": sets["train"].name} | {
        split: _summary(sets[split]) for split in splits
    }
    data["targets"] = {target.name: _summary(target) for target in targets}
    identity = {"config": recipe.public().to_json(), "data": data}

    folder = Path(out) if out else None
    scratch = folder / UNFINISHED if folder else None
    with _locked(folder) if folder else nullcontext():
        if folder and (finished := _finished(folder, identity)):
            log(f"{folder} already holds this run.")
            return Run(finished.load_method(), finished)
        stages = {}
        for stage in recipe.stages:
            if (part := method.stage(stage.name)) is None:
                continue
            log(f"Training {type(part).__name__} for {stage.steps} steps on {describe(device)}.")
            method.begin_stage(stage.name)
            checkpoint, common = scratch / f"{stage.name}.safetensors" if scratch else None, None
            if shared and stage.name in method.ignored_by:
                key = recipe.training_until(stage) | {"data": [data["train"], data["val"]]}
                common = shared / f"{_digest(key)}.safetensors"
            with _sharing(checkpoint, common, identity):
                progress = train(
                    part,
                    sets["train"],
                    sets["val"],
                    stage,
                    validation=recipe.validation,
                    seed=recipe.seed,
                    checkpoint=checkpoint,
                    identity=identity,
                    deadline=deadline,
                    device=device,
                    compile=compile,
                    log=log,
                )
            stages[stage.name] = _stage_summary(
                progress, operations(part, sets["train"], stage, device)
            )
        # Unfinished tests are kept apart for each run, so that no other run can take them up.
        tests = scratch / _digest(identity) if scratch else None
        results = [
            r for d in tested for r in _test(recipe, Evaluator(method, d, device), tests, deadline)
        ]
        subject = Subject(recipe, method, sets["train"], sets["val"], tested[0], device)
        fields = {
            "format": FORMAT,
            "method": kind.__name__ if kind else recipe.method,
            "scale": _scale(recipe, [*sets.values(), *targets]),
            "seed": recipe.seed,
            "device": describe(device),
            **_totals(stages.values()),
            "parameters": sum(parameter.numel() for parameter in method.parameters()),
            "stages": stages,
            "config": identity["config"],
            "data": data | {"seen_classes": seen},
            "versions": provenance.versions(),
            "commit": commit,
            "results": results,
            "diagnostics": {name: DIAGNOSTICS[name](subject) for name in recipe.diagnostics},
        }
        if folder is None:
            return Run(method.eval(), Record(fields))
        record = write_record(folder, fields, method)
        shutil.rmtree(folder / UNFINISHED)
        return Run(method.eval(), record)


def _test(
    recipe: Recipe, evaluator: Evaluator, progress: Path | None, deadline: float
) -> Iterator[dict[str, Any]]:
    for protocol in recipe.tests_on(evaluator.data):
        for result in evaluator.variants(protocol, progress, deadline).values():
            yield result.to_json()


def _check(
    recipe: Recipe, method: Method, sets: dict[str, ImageSet], tested: list[ImageSet]
) -> None:
    """Fail before any training if an episode that the run will need cannot be had."""
    for name in recipe.diagnostics:
        choose("diagnostic", name, DIAGNOSTICS)
    tests = [(data, protocol) for data in tested for protocol in recipe.tests_on(data)]
    flags = "--ways, --shots, --queries, --batch-size"
    try:
        for stage in recipe.stages:
            stage.sampler(sets["train"], recipe.seed)
        flags = "--test-ways, --test-shots, --test-queries"
        for data, protocol in [(sets["val"], recipe.validation), *tests]:
            EpisodeSampler(data, protocol.ways, protocol.shots, protocol.queries)
            method.require_ways(protocol.ways)
    except FewShotError as error:
        raise FewShotError(f"{error} The flags are {flags}.") from None


@contextmanager
def _sharing(own: Path | None, common: Path | None, identity: dict[str, Any]) -> Iterator[None]:
    """Take a finished stage from `common` if another run left it there, or else leave this one."""
    if own and common and common.exists() and not own.exists():
        copy_checkpoint(common, own, identity)
    yield
    if own and common and not common.exists():
        copy_checkpoint(own, common, identity)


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
    ours.append(folder / UNFINISHED / _digest(identity))
    if others and not ours[0].exists():
        raise FewShotError(
            f"{others[0]} belongs to a different run, or this run's {ours[0]} is missing. "
            f"Choose another folder, or delete {folder} to start again."
        )
    return None


def _summary(data: ImageSet) -> dict[str, Any]:
    return {"classes": len(data.class_names), "images": len(data), "hash": data.hash}


def _digest(identity: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]


def _scale(recipe: Recipe, sets: list[ImageSet]) -> str:
    whole = all(data.complete for data in sets)
    short = recipe.scale == "paper" and not (whole and follows_paper(recipe))
    return "reduced" if short else recipe.scale


def _stage_summary(progress: Progress, operations_per_step: int) -> dict[str, Any]:
    return {
        "steps": progress.step,
        "best_step": progress.best_step,
        "seconds": round(progress.seconds, 1),
        "operations_per_step": operations_per_step,
        "curve": progress.curve,
    }


def _totals(stages: Collection[dict[str, Any]]) -> dict[str, float]:
    steps = sum(stage["steps"] for stage in stages)
    work = sum(stage["steps"] * stage["operations_per_step"] for stage in stages)
    return {
        "steps": steps,
        "train_seconds": round(sum(stage["seconds"] for stage in stages), 1),
        "operations_per_step": work // max(steps, 1),
    }

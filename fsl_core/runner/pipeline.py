"""Carry out a recipe from its data to its record."""

import copy
import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ..backbones import output_shape
from ..errors import FewShotError, OutOfTime, choose
from ..imageset import ImageSet
from ..jobs.checkpoint import require_same_run
from ..jobs.evaluator import Evaluator
from ..jobs.training import OnValidation, train
from ..methods import Method
from ..methods.pretraining import Pretraining
from ..recipes import Recipe, carry_on, follows_paper, own_code
from ..recipes.options import arguments
from ..recipes.recipe import PRETRAIN
from ..recipes.suited import suited
from ..samplers import EpisodeSampler
from ..system import provenance
from ..system.devices import describe, pick_device
from ..training.phase import first_blocks
from ..training.progress import Progress
from ..training.stage import Stage
from . import warm_start
from .diagnostics import DIAGNOSTICS, TrainedRun, diagnose, operations
from .folder import RunFolder, stored_config
from .inputs import load_inputs
from .records import FORMAT, Record, find_record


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
    on_validation: OnValidation = lambda stage, point: None,
    shared: Path | None = None,
    time_limit: float = math.inf,
    device: str | torch.device | None = None,
    compile: bool = False,
    graphs: bool = True,
    save_gap: float = 0.0,
    log: Callable[[str], None] = lambda message: None,
) -> Run:
    """Train and test a recipe.

    With `out`, save there, and resume or reload the same run. `kind` is a subclass to
    train in place of the recipe's method. After `time_limit` seconds the run is saved
    and `OutOfTime` is raised. Saved runs that are given one `shared` folder train a
    stage that they have in common only once. `on_validation`, `graphs` and `save_gap`
    are `train`'s.
    """
    deadline = time.monotonic() + time_limit
    device = pick_device(device)
    # Read now, since the checkout may move on during a long run.
    commit = provenance.commit()
    # Another run's weights are only this one's if the same code made them on the same
    # hardware.
    maker = (
        [provenance.source_digest(), provenance.versions(), describe(device)]
        if shared
        else []
    )
    recipe = suited(recipe.with_method(kind) if kind else recipe)
    config = recipe.public().to_json()
    if out:
        recipe, config = _as_stored(recipe, Path(out), log)
    recipe.require_within_limits()
    source = find_record(recipe.init) if recipe.init else None
    size = recipe.image_size
    # Format 1 lacks "init".
    inputs = load_inputs(recipe, source, "init" not in config, deadline, log)
    sets = inputs.sets
    classes = len(sets["train"].class_names)
    method = recipe.build(classes)
    _check(recipe, method, sets, inputs.tested)
    data = inputs.summary()
    if source:
        warm_start.copy_backbone(source, method, recipe.own.values())
        data["init"] = warm_start.summary(source)
    identity = {"config": config, "data": data}

    folder = RunFolder(Path(out), identity, shared) if out else None
    with folder.locked() if folder else nullcontext():
        if folder and (finished := folder.finished()):
            log(f"{out} already holds this run.")
            finished = replace(finished, own=recipe.own)
            return Run(finished.load_method(), finished)
        stages: dict[str, dict[str, Any]] = {}
        for stage in recipe.stages:
            if (part := trained_part(method, stage.name, classes, size)) is None:
                continue
            log(
                f"Training {type(part).__name__} for {stage.steps} steps on "
                f"{describe(device)}."
            )
            method.begin_stage(stage.name)
            origin = [data["train"], data["val"], data.get("init"), maker]
            training = recipe.training_until(stage) | {"from": origin}
            with (
                folder.stage(stage.name, training)
                if folder
                else nullcontext() as checkpoint,
                _counting_later_stages(recipe, stage),
            ):
                progress = train(
                    part,
                    sets["train"],
                    sets["val"],
                    stage,
                    validation=recipe.validation,
                    seed=recipe.seed,
                    on_validation=on_validation,
                    checkpoint=checkpoint,
                    identity=identity,
                    deadline=deadline,
                    device=device,
                    compile=compile,
                    untrained=not (source or stages),
                    graphs=graphs,
                    save_gap=save_gap,
                    log=log,
                )
            stages[stage.name] = _stage_summary(
                progress, operations(part, sets["train"], stage, device)
            )
        tests = folder.tests if folder else None
        results = []
        for images in inputs.tested:
            evaluator = Evaluator(method, images, device)
            for protocol in recipe.tests_on(images):
                variants = evaluator.variants(
                    protocol, tests, deadline, save_gap=save_gap
                )
                results += [result.to_json() for result in variants.values()]
        trained = TrainedRun(
            recipe,
            method,
            sets["train"],
            sets["val"],
            inputs.tested[0],
            device,
            tests,
            deadline,
        )
        fields = {
            "format": FORMAT,
            "method": recipe.method.removeprefix(own_code.PREFIX),
            "scale": _scale(recipe, sets, inputs.targets),
            "seed": recipe.seed,
            "device": describe(device),
            **_totals(stages.values()),
            "parameters": sum(parameter.numel() for parameter in method.parameters()),
            "stages": stages,
            "config": identity["config"],
            "data": data | {"seen_classes": inputs.seen_files},
            "versions": provenance.versions(),
            "commit": commit,
            "results": results,
            "diagnostics": diagnose(trained),
        }
        record = (
            folder.finish(fields, method, inputs.seen_images)
            if folder
            else Record(fields, known=inputs.seen_images)
        )
        return Run(method.eval(), replace(record, own=recipe.own))


def _as_stored(
    recipe: Recipe, out: Path, log: Callable[[str], None]
) -> tuple[Recipe, dict[str, Any]]:
    """Return the recipe to run in `out` and its stored form, or refuse another run's
    folder.
    """
    config = stored_config(out)
    if config is None:
        return recipe, recipe.public().to_json()
    stored = Recipe.from_json(config)
    # Format 1 lacks "init". Its defaults were not today's, so the same command means
    # its recipe.
    if "init" not in config:
        log(
            f"{out} was begun by version 0.1, so it keeps the settings that are "
            "stored there."
        )
        recipe = carry_on(recipe, stored)
    names = [[stage.name for stage in each.stages] for each in (stored, recipe)]
    require_same_run(
        out,
        {"stages": names[0], "config": stored.to_json()},
        {"stages": names[1], "config": recipe.public().to_json()},
    )
    return recipe, config


def trained_part(
    method: Method, stage: str, classes: int, image_size: int
) -> Method | None:
    """Return what a stage trains, or None to skip it."""
    if stage == PRETRAIN:
        return Pretraining(method.feature_extractor(), classes, image_size)
    return method.stage(stage)


@contextmanager
def _counting_later_stages(recipe: Recipe, stage: Stage) -> Iterator[None]:
    """Have a stop in `stage` say how many steps of the whole recipe are left."""
    try:
        yield
    except OutOfTime as stop:
        stop.steps_left += sum(
            s.steps for s in recipe.stages[recipe.stages.index(stage) + 1 :]
        )
        raise


def _check(
    recipe: Recipe, method: Method, sets: dict[str, ImageSet], tested: list[ImageSet]
) -> None:
    """Fail before any training if an episode that the run will need cannot be had."""
    for name in recipe.diagnostics:
        choose("diagnostic", name, DIAGNOSTICS)
    for stage in recipe.stages:
        first_blocks(method, len(stage.freeze_blocks))
        # Pre-training sees only the convolutions, which take any size.
        if stage.name != PRETRAIN and not _takes_sizes(recipe, method, stage):
            raise FewShotError(
                f"{recipe.method} is built for one image size. Pass --early-sizes none."
            )
    _require_size_fits(method, recipe.image_size)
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


def _takes_sizes(recipe: Recipe, method: Method, stage: Stage) -> bool:
    """Return whether a method can train on a stage's smaller images."""
    smallest = min([*stage.early_sizes, recipe.image_size])
    if smallest == recipe.image_size or "image_size" not in arguments(recipe.kind):
        return True
    # Weights that were sized for the backbone's output fit if it ends in a global pool.
    backbone = method.feature_extractor()
    return output_shape(backbone, smallest) == output_shape(backbone, recipe.image_size)


def _require_size_fits(method: Method, size: int) -> None:
    try:
        with torch.no_grad():
            copy.deepcopy(method).eval().embed(torch.zeros(1, 3, size, size))
    except RuntimeError as error:
        raise FewShotError(
            f"{type(method).__name__} cannot embed an image of 3 x {size} x {size} "
            f"({error}). If its network needs another size, pass --image-size."
        ) from error


def _scale(recipe: Recipe, sets: dict[str, ImageSet], targets: list[ImageSet]) -> str:
    # Enlarging adds no detail. A target's own size, such as EuroSAT's 64 pixels, is not
    # at issue.
    whole = (
        all(data.complete for data in [*sets.values(), *targets])
        and not sets["train"].enlarged
    )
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

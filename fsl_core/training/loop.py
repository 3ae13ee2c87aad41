"""The one training loop. It knows a source of batches and a method's `loss`, and no method."""

import math
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..cuda import seeded
from ..data import ImageSet
from ..devices import pick_device
from ..errors import FewShotError, OutOfTime
from ..evaluation import Evaluator
from ..limits import MAX_SEED, require_within
from ..methods import Method
from ..results import Protocol, Result
from ..samplers import EpisodeSampler
from .checkpoint import Progress, load_checkpoint, save_checkpoint
from .feed import feed
from .forecast import Forecast
from .identity import identified
from .stage import MERITS, Stage
from .step import Step, on_device

SAVE_SECONDS = 60
VALIDATION = Protocol(episodes=200)


def train(
    method: Method,
    train_set: ImageSet,
    val_set: ImageSet,
    stage: Stage,
    *,
    validation: Protocol = VALIDATION,
    seed: int = 0,
    checkpoint: Path | None = None,
    identity: dict[str, Any] | None = None,
    deadline: float = math.inf,
    device: str | torch.device | None = None,
    compile: bool = False,
    untrained: bool = False,
    graphs: bool = True,
    save_gap: float = 0.0,
    log: Callable[[str], None] = lambda message: None,
) -> Progress:
    """Train `method` in place. It ends on the CPU, in eval mode, with its best weights.

    Those may be the weights that it came with, unless it is said to be `untrained`.

    A `checkpoint` file is resumed if it exists and belongs to this run, as `identity` describes
    it. At `deadline`, a `time.monotonic` value, the state is saved and `OutOfTime` is raised.
    It is also saved at each validation and every minute, but at least `save_gap` seconds apart.
    Without `graphs`, a GPU runs every step from Python.
    """
    require_within("seed", seed, 0, MAX_SEED)
    device, sampler = pick_device(device), stage.sampler(train_set, seed)
    # Building the sampler checks now, not at the first validation, that the episodes exist.
    EpisodeSampler(val_set, validation.ways, validation.shots, validation.queries)
    # Reading the loss makes the host wait for a GPU, so there it is read less often.
    check_every = 1 if device.type == "cpu" else 50

    with (
        identified(
            method, [train_set, val_set], stage, validation, seed, checkpoint, identity
        ) as run,
        on_device(method, stage, device, compile),
        seeded(seed, device),
    ):
        step, progress = Step(method, stage, train_set, device, graphs, log), Progress()
        if checkpoint and checkpoint.exists():
            progress = load_checkpoint(checkpoint, run, step)
            log(f"Resuming from step {progress.step}.")
        else:
            progress.validation_due = not untrained
        first, earlier_seconds = progress.step, progress.seconds
        started = saved_at = time.monotonic()
        batches, forecast = feed(sampler, stage, first, device), Forecast(stage.steps, log)

        with tqdm(
            desc=stage.name, total=stage.steps, initial=first, leave=False, mininterval=1
        ) as bar:
            while not progress.finished:
                if not progress.validation_due:
                    for name, value in step(progress.step, *next(batches)).items():
                        progress.sums[name] = progress.sums.get(name, 0) + value
                    progress.step += 1
                    progress.validation_due = stage.validates_after(progress.step)
                    bar.update()
                    if not progress.validation_due and progress.step % check_every:
                        continue
                    _require_finite(progress, stage)
                    forecast(progress.step)
                if validating := progress.validation_due:
                    evaluator = Evaluator(method, val_set, device, exact=False)
                    with suppress(OutOfTime):
                        result = _validate(evaluator, validation, progress, checkpoint, deadline)
                        _take_stock(method, result, stage, progress)
                        bar.set_postfix(val=f"{result.accuracy:.1%}")
                now = time.monotonic()
                progress.seconds = earlier_seconds + now - started
                due = now - saved_at >= max(save_gap, 0 if validating else SAVE_SECONDS)
                if checkpoint and (due or progress.finished or now > deadline):
                    save_checkpoint(checkpoint, run, step, progress)
                    saved_at = now
                if now > deadline and not progress.finished:
                    message = f"Stopped at step {progress.step} of {stage.steps}."
                    raise OutOfTime(message, steps_left=stage.steps - progress.step)
        method.load_state_dict(progress.best_weights)
    progress.sums = {}
    return progress


def _validate(
    evaluator: Evaluator,
    protocol: Protocol,
    progress: Progress,
    checkpoint: Path | None,
    deadline: float,
) -> Result:
    """Score the validation episodes. If time runs out, those finished wait beside `checkpoint`."""
    if checkpoint is None:
        return evaluator.variants(protocol, deadline=deadline)["default"]
    folder = checkpoint.with_name(f".{checkpoint.name}.validation")
    if not progress.validation_begun:
        shutil.rmtree(folder, ignore_errors=True)  # It would be of other weights.
    progress.validation_begun = True
    result = evaluator.variants(protocol, folder, deadline, save_gap=math.inf)["default"]
    shutil.rmtree(folder, ignore_errors=True)
    return result


def _take_stock(method: Method, result: Result, stage: Stage, progress: Progress) -> None:
    """Add a point to the curve, keep the weights if they are the best, and decide on stopping."""
    progress.validation_due = progress.validation_begun = False
    curve = progress.curve
    steps = progress.step - (curve[-1]["step"] if curve else 0)
    values = {name: float(total) / steps for name, total in progress.sums.items()}
    values |= {"val_accuracy": result.accuracy, "val_loss": result.loss}
    point = {"step": progress.step} | {n: float(f"{v:.5g}") for n, v in sorted(values.items())}
    progress.sums = {}
    if progress.step:
        curve.append(point)
    else:
        progress.start = point
    # The starting weights stand last, so that they are kept only if training did harm.
    points = [*curve, progress.start] if progress.start else curve
    best = max(points, key=MERITS[stage.select_by])
    if best is point:
        progress.best_step = progress.step
        progress.best_weights = {n: t.to("cpu", copy=True) for n, t in method.state_dict().items()}
    since_best = sum(later["step"] > best["step"] for later in curve)
    stalled = 0 < stage.patience <= since_best
    progress.finished = stalled or progress.step == stage.steps


def _require_finite(progress: Progress, stage: Stage) -> None:
    if not math.isfinite(progress.sums["loss"]):
        raise FewShotError(
            f"The loss turned NaN or infinite by step {progress.step}. Try a learning rate below "
            f"{stage.lr:g} (--lr), in a new folder. Earlier checkpoints are untouched."
        )

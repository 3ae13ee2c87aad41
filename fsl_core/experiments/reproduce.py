"""Work through the experiments that have no record yet."""

import math
import shutil
import time
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

from ..errors import FewShotError, OutOfTime
from ..recipes.estimates import estimated_seconds, slowdown
from ..runner.folder import Busy
from ..runner.pipeline import Run, run
from ..runner.records import RECORD, WEIGHTS
from ..system.cuda import in_use
from ..system.devices import pick_device
from ..system.storage import atomic
from .experiment import Experiment
from .table import FIRST_ON_A_GPU

# A run gets this many times its estimate, with a little more for decoding its images.
PATIENCE = 1.5
DECODING_SECONDS = 30


class TooSlow(Exception):
    """A run proved far slower than its estimate. Its progress is saved."""


def reproduce(
    experiments: Iterable[Experiment],
    results: Path,
    work: Path,
    time_limit: float = math.inf,
    device: str | torch.device | None = None,
    compile: bool = False,
    log: Callable[[str], None] = print,
    graphs: bool = True,
) -> list[str]:
    """Run each missing experiment under `work`, and copy its record to `results`.

    Several processes may work on one list: each passes over a run that another has
    taken. A run that fails or proves too slow is put off, in later calls too. Returns
    the names of the experiments that could not run, for example for lack of their data.
    """
    deadline = time.monotonic() + time_limit
    device = pick_device(device)
    put_off = work / "put-off"
    waiting = list(experiments)
    failed = []
    while waiting:
        waiting.sort(key=lambda each: _turn(each, put_off))
        experiment = waiting[0]
        name = experiment.name
        if (results / name / RECORD).exists():
            waiting.remove(experiment)
            continue
        if (left := deadline - time.monotonic()) <= 0:
            raise OutOfTime(f"Stopped before {name}.")
        log(f"== {name}")
        attempt = partial(
            run,
            experiment.recipe,
            work / name,
            shared=work / "shared-stages",
            device=device,
            compile=compile,
            graphs=graphs,
            log=log,
        )
        # The estimates are an H100's, and only a time limit makes time scarce.
        hurried = (
            time_limit < math.inf and device.type == "cuda" and slowdown(device) == 1
        )
        hurried &= (
            experiment in FIRST_ON_A_GPU and not _marker(experiment, put_off).exists()
        )
        try:
            done = (
                _in_time(attempt, experiment, deadline)
                if hurried
                else attempt(time_limit=left)
            )
        except OutOfTime:
            raise
        except Busy as error:
            log(f"Passed over: {error}")
        except TooSlow:
            log(
                "Put off, since it is far slower than its estimate. Its progress is "
                "saved."
            )
            _mark(experiment, put_off)
            continue
        except Exception as error:
            cause = (
                str(error)
                if isinstance(error, FewShotError)
                else traceback.format_exc()
            )
            log(f"Passed over: {cause}")
            _mark(experiment, put_off)
            failed.append(name)
            _require_working(device)
        else:
            _publish(experiment, work / name, results / name)
            log("\n".join(map(str, done.record.results)))
        waiting.remove(experiment)
    return failed


def _marker(experiment: Experiment, put_off: Path) -> Path:
    return put_off / experiment.name


def _mark(experiment: Experiment, put_off: Path) -> None:
    marker = _marker(experiment, put_off)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _turn(experiment: Experiment, put_off: Path) -> tuple[bool, bool]:
    """Order the runs: a GPU's first ones before the rest, and within each, those put
    off last.
    """
    return experiment not in FIRST_ON_A_GPU, _marker(experiment, put_off).exists()


def _in_time(
    attempt: Callable[..., Run], experiment: Experiment, deadline: float
) -> Run:
    """Give a run its allowance, and as much again if it is then half trained."""
    recipe = experiment.recipe
    allowance = PATIENCE * estimated_seconds(recipe) + DECODING_SECONDS
    for _ in range(2):
        try:
            return attempt(time_limit=min(allowance, deadline - time.monotonic()))
        except OutOfTime as stop:
            if time.monotonic() >= deadline:
                raise
            if 2 * stop.steps_left > sum(stage.steps for stage in recipe.stages):
                break
    raise TooSlow


def _require_working(device: torch.device) -> None:
    """After some errors, CUDA refuses all further work until the process is started
    again.
    """
    if in_use(device):
        try:
            torch.cuda.synchronize(device)
            torch.cuda.empty_cache()
        except RuntimeError:
            raise FewShotError(
                "That error has stopped the GPU for this process. Repeat the command "
                "to go on with the other runs."
            ) from None


def _publish(experiment: Experiment, source: Path, target: Path) -> None:
    for file in (WEIGHTS, RECORD) if experiment.weights else (RECORD,):
        with atomic(target / file) as scratch:
            shutil.copyfile(source / file, scratch)

"""Work through the experiments that have no record yet."""

import math
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from .errors import FewShotError, OutOfTime
from .experiments import Experiment
from .records import RECORD, WEIGHTS
from .run_folder import Busy
from .runs import run
from .storage import atomic


def reproduce(
    experiments: Iterable[Experiment],
    results: Path,
    work: Path,
    time_limit: float = math.inf,
    device: str | torch.device | None = None,
    compile: bool = False,
    log: Callable[[str], None] = print,
) -> list[str]:
    """Run each missing experiment under `work`, and copy its record to `results`.

    Several processes may work on one list: each passes over a run that another has taken.
    Returns the names of the experiments that could not run, for example for lack of their data.
    """
    deadline, failed = time.monotonic() + time_limit, []
    for experiment in experiments:
        name = experiment.name
        if (results / name / RECORD).exists():
            continue
        if (left := deadline - time.monotonic()) <= 0:
            raise OutOfTime(f"Stopped before {name}.")
        log(f"== {name}")
        try:
            done = run(
                experiment.recipe,
                work / name,
                shared=work / "shared-stages",
                time_limit=left,
                device=device,
                compile=compile,
                log=log,
            )
        except FewShotError as error:
            log(f"Passed over: {error}")
            failed += [] if isinstance(error, Busy) else [name]
            continue
        for file in (WEIGHTS, RECORD) if experiment.weights else (RECORD,):
            with atomic(results / name / file) as scratch:
                shutil.copyfile(work / name / file, scratch)
        log("\n".join(map(str, done.record.results)))
    return failed

"""How long `make test` takes, once everything is installed."""

import subprocess
import time
from pathlib import Path

from .race import ROOT, Job


def measure(scratch: Path) -> Job:
    started = time.perf_counter()
    done = subprocess.run(["make", "test"], cwd=ROOT)
    return {"seconds": time.perf_counter() - started, "passed": done.returncode == 0}

"""Run each side of a comparison in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
Job = dict[str, Any]


def ask(job: Job, **environment: str) -> Job:
    """Return what the script `sides/<job["side"]>.py` measures."""
    script = ROOT / "benchmarks" / "sides" / f"{job['side']}.py"
    with tempfile.TemporaryDirectory() as empty:
        cache = {"FSL_CACHE_DIR": empty} if job.get("cold") else {}
        done = subprocess.run(
            [sys.executable, script, json.dumps(job)],
            env=os.environ | {"TQDM_DISABLE": "1"} | cache | environment,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def race(jobs: dict[str, Job], shared: Job, rounds: int = 1) -> dict[str, Job]:
    """Run the jobs in turn, `rounds` times over, and keep each one's fastest."""
    laps = [
        {name: ask(shared | job) for name, job in jobs.items()} for _ in range(rounds)
    ]
    best = {
        name: min((lap[name] for lap in laps), key=lambda found: found["seconds"])
        for name in jobs
    }
    for name, found in best.items():
        print(f"  {name}: {found['seconds']:.4g} s", flush=True)
    return best

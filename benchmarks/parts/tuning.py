"""CMTL's fine-tuned test tasks, beside version 0.1 doing the same work."""

import subprocess
from pathlib import Path

from .race import ROOT, Job, ask

VERSION_0_1 = "cca053c"


def measure(scratch: Path) -> Job:
    archive = scratch / "earlier.tar"
    git = ["git", "archive", "--output", archive, VERSION_0_1, "fsl_core"]
    subprocess.run(git, cwd=ROOT, check=True)
    subprocess.run(["tar", "xf", archive], cwd=scratch, check=True)
    job = {"side": "cmtl_tasks"}
    return {"fsl_core": ask(job), "version 0.1": ask(job, PYTHONPATH=str(scratch))}

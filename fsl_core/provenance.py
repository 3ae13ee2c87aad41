"""Which code made a record."""

import hashlib
import json
import platform
import shutil
import subprocess
from importlib import metadata

import numpy as np
import PIL
import torch

from .storage import CHECKOUT, PACKAGE

VERSION = "0.2.0"


def versions() -> dict[str, str]:
    """Return the versions of the software that can change a result."""
    return {
        "fsl_core": VERSION,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "pillow": PIL.__version__,
    }


def source_digest() -> str:
    """Return a fingerprint of the package's source, less the parts that only list and report."""
    reporting = {PACKAGE / "experiments.py", *PACKAGE.glob("book/*.py")}
    files = sorted(set(PACKAGE.rglob("*.py")) - reporting)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def commit() -> str | None:
    """Return the package's git commit, with "+changes" if its source has been edited since."""
    if CHECKOUT and (CHECKOUT / ".git").exists() and shutil.which("git"):
        head, changes = (
            subprocess.run(["git", *words], cwd=CHECKOUT, capture_output=True, text=True).stdout
            for words in (
                ["rev-parse", "--verify", "HEAD"],
                ["status", "--porcelain", PACKAGE.name],
            )
        )
        return head.strip() + "+changes" * bool(changes) if head else None
    # `git archive` and the book's own archive fill this file in.
    stamp = (PACKAGE / "COMMIT").read_text().strip()
    if not stamp.startswith("$"):
        return stamp
    for installed in metadata.distributions(name="fsl-core"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None

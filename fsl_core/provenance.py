"""Which code made a record."""

import hashlib
import inspect
import json
import platform
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from importlib import metadata
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import PIL
import torch

from .storage import CHECKOUT, PACKAGE

VERSION = "0.2.0"
_SPECIAL = ("__init__", "__call__")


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


def _describe_code(thing: Any) -> Iterator[str]:
    """Yield what a function, class, module or constant does, without its file or line numbers."""
    thing = getattr(thing, "__func__", None) or getattr(thing, "fget", None) or thing
    if isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()} {thing.co_names}"
        parts = thing.co_consts
    elif isinstance(thing, FunctionType):
        parts = inspect.unwrap(thing).__code__, thing.__defaults__
    elif isinstance(thing, ModuleType | type):
        home = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
        members = {n: v for n, v in vars(thing).items() if n in _SPECIAL or n[:2] != "__"}
        # What it only imports belongs to another module.
        foreign = (v for v in members.values() if isinstance(v, type) and v.__module__ != home)
        skipped = [thing, *foreign, *filter(inspect.ismodule, members.values())]
        parts = tuple(v for v in members.values() if not any(v is other for other in skipped))
    elif isinstance(thing, dict | tuple):
        parts = tuple(thing.values() if isinstance(thing, dict) else thing)
    else:
        yield repr(thing) if isinstance(thing, str | int | float) else ""
        return
    for part in parts:
        yield from _describe_code(part)


def code_digest(things: Iterable[Any]) -> str:
    """Return a fingerprint of modules or classes as they are now, edits in a notebook included."""
    text = "".join(line for thing in things for line in _describe_code(thing))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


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

"""Which code made a record."""

import dis
import hashlib
import inspect
import json
import platform
import shutil
import subprocess
import sys
import sysconfig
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
    """Return a fingerprint of the package's source, less the parts that only list and
    report.
    """
    reporting = {*PACKAGE.glob("experiments/*.py"), *PACKAGE.glob("book/*.py")}
    files = sorted(set(PACKAGE.rglob("*.py")) - reporting)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _names(code: CodeType) -> Iterator[str]:
    """Yield the global names that code reads."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_installed(thing: Any) -> bool:
    """Return whether a class or function comes from Python, this package or another
    library.
    """
    file = getattr(sys.modules.get(thing.__module__), "__file__", None) or ""
    homes = (str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    return (
        thing.__module__ == "builtins" or file.startswith(homes) or "-packages" in file
    )


def _describe_code(thing: Any, own_only: bool, visited: set[int]) -> Iterator[str]:
    """Yield what a function, class, module or constant does, without its file or line
    numbers.
    """
    if isinstance(thing, staticmethod | classmethod | property):
        thing = thing.fget if isinstance(thing, property) else thing.__func__
    parts: Iterable[Any] = ()
    if isinstance(thing, FunctionType | type):
        thing = inspect.unwrap(thing)
        if id(thing) in visited or (own_only and _is_installed(thing)):
            return
        visited.add(id(thing))
    if isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()} {thing.co_names}"
        parts = thing.co_consts
    elif isinstance(thing, FunctionType):
        # A function also depends on the helpers and constants that it names.
        named = (thing.__globals__.get(name) for name in _names(thing.__code__))
        used = [each for each in named if own_only and not inspect.ismodule(each)]
        enclosed = tuple(inspect.getclosurevars(thing).nonlocals.values())
        parts = thing.__code__, thing.__defaults__, enclosed, *used
    elif isinstance(thing, ModuleType | type):
        members = (
            v for name, v in vars(thing).items() if name in _SPECIAL or name[:2] != "__"
        )
        parts = [member for member in members if not _belongs_elsewhere(member, thing)]
    elif isinstance(thing, dict | tuple):
        parts = thing.values() if isinstance(thing, dict) else thing
    elif isinstance(thing, str | int | float):
        yield repr(thing)
    for part in parts:
        yield from _describe_code(part, own_only, visited)


def _belongs_elsewhere(member: Any, owner: Any) -> bool:
    imported = isinstance(member, type) and inspect.ismodule(owner)
    return inspect.ismodule(member) or (
        imported and member.__module__ != owner.__name__
    )


def code_digest(things: Iterable[Any], own_only: bool = False) -> str:
    """Return a fingerprint of code as it is now, edits in a notebook included.

    With `own_only`, it covers what the user wrote, with its helpers, and no library.
    """
    text = "".join(_describe_code(tuple(things), own_only, set()))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def weights_digest(module: torch.nn.Module) -> str:
    """Return a fingerprint of a module's weights."""
    summary = hashlib.sha256()
    for tensor in module.state_dict().values():
        summary.update(tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
    return summary.hexdigest()[:12]


def commit() -> str | None:
    """Return the package's git commit, with "+changes" if its source has been edited
    since.
    """
    if CHECKOUT and (CHECKOUT / ".git").exists() and shutil.which("git"):
        head, changes = (
            subprocess.run(
                ["git", *words], cwd=CHECKOUT, capture_output=True, text=True
            ).stdout
            for words in (
                ["rev-parse", "--verify", "HEAD"],
                ["status", "--porcelain", PACKAGE.name],
            )
        )
        if not head:
            return None
        return f"{head.strip()}+changes" if changes else head.strip()
    # `git archive` and the book's own archive fill this file in.
    stamp = (PACKAGE / "COMMIT").read_text().strip()
    if not stamp.startswith("$"):
        return stamp
    for installed in metadata.distributions(name="fsl-core"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None

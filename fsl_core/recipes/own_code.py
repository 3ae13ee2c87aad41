"""The user's own methods and backbones, which a record names but never loads."""

import importlib.util
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from ..errors import FewShotError
from ..system.provenance import code_digest, weights_digest

# In a recipe, "own:MyNet" stands for the user's object of that name.
PREFIX = "own:"


def is_own(name: Any) -> bool:
    """Return whether a recipe's method or backbone is the user's."""
    return isinstance(name, str) and name.startswith(PREFIX)


def name_of(thing: Any) -> str:
    """Return what a recipe calls a class, a function or a module."""
    return PREFIX + getattr(thing, "__name__", type(thing).__name__)


def _run_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"fsl_own_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise FewShotError(f"There is no Python file {path}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As when the file is run as a script, it may import its neighbours.
    sys.path.insert(0, str(path.parent))
    try:
        # Python's cached bytecode can miss an edit that was made within the same
        # second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module


def supplied(value: Any) -> Any:
    """Return the object that "file.py:Name" or `value` itself is, or None for a
    built-in name.
    """
    if not isinstance(value, str | Path):
        return value
    file, _, name = str(value).rpartition(":")
    if str(value).endswith(".py"):
        raise FewShotError(f"Name the class too, as in {value}:MyMethod.")
    if not file.endswith(".py"):
        return None
    module = _run_file(Path(file))
    if not hasattr(module, name):
        raise FewShotError(f"{file} defines no {name!r}.")
    return getattr(module, name)


def by_name(things: Iterable[Any]) -> dict[str, Any]:
    """Return objects, and all that any Python files among them define, by their recipe
    names.
    """
    found: dict[str, Any] = {}
    for thing in things:
        if isinstance(thing, str | Path) and str(thing).endswith(".py"):
            members = vars(_run_file(Path(thing))).values()
            found |= {name_of(member): member for member in members if callable(member)}
        elif (one := supplied(thing)) is not None:
            found[name_of(one)] = one
    return found


def digest(things: Iterable[Any]) -> str:
    """Return a fingerprint of the user's code, and of the layers and weights of a built
    module.
    """
    parts: list[Any] = []
    for thing in things:
        kinds = [thing]
        if isinstance(thing, nn.Module):
            parts += [repr(thing), weights_digest(thing)]
            kinds = [type(module) for module in thing.modules()]
        for kind in kinds:
            parts += inspect.getmro(kind) if inspect.isclass(kind) else [kind]
    return code_digest(parts, own_only=True) if parts else ""

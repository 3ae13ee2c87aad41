"""A chapter's live cells, whose code is the package's own.

Such a cell's metadata lists its definitions as "module:name" under "package".
"""

import ast
import importlib
import inspect
from collections.abc import Iterator
from typing import Any


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target)
    return getattr(node, "name", "")


def definition(reference: str) -> str:
    """Return the source of a function, class or constant, with the comment above it."""
    module, name = reference.split(":")
    source = inspect.getsource(importlib.import_module(module))
    lines = source.splitlines()
    (node,) = (node for node in ast.parse(source).body if _name(node) == name)
    start = node.lineno - 1
    while lines[start - 1].startswith(("#", "@")):
        start -= 1
    return "\n".join(lines[start : node.end_lineno])


def current_sources(notebook: Any) -> Iterator[tuple[Any, str]]:
    """Yield each live cell, with the code that the package has for it now."""
    for cell in notebook.cells:
        if references := cell.metadata.get("package"):
            yield cell, "\n\n\n".join(map(definition, references))

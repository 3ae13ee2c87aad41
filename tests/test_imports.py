"""The package's parts import each other in one direction only."""

import ast
from importlib.util import resolve_name

import pytest
from helpers import ROOT

# A part may import those in the rows above its own.
LAYERS = [
    "errors cuda ranks folding winograd losses distances equivariant",
    "limits",
    "storage devices results augment backbones",
    "provenance data",
    "samplers seen",
    "methods",
    "evaluation",
    "training",
    "recipes",
    "diagnostics estimates records",
    "experiments run_folder warm_start",
    "runs classifier",
    "reproduce book",
    "__init__ cli",
    "__main__",
]
LEVEL = {part: level for level, row in enumerate(LAYERS) for part in row.split()}
FILES = sorted(path.relative_to(ROOT) for path in (ROOT / "fsl_core").rglob("*.py"))


def imported_parts(path):
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
            yield from (f"{module}.{name.name}".split(".")[1] for name in node.names)


@pytest.mark.parametrize("path", FILES, ids=str)
def test_a_part_imports_only_earlier_ones(path):
    own = path.with_suffix("").parts[1]
    assert not [part for part in imported_parts(path) if part != own and LEVEL[part] >= LEVEL[own]]

"""Every example in the manual runs, and the API page has one for every part."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT

from fsl_core import backbones, distances, losses, samplers
from fsl_core.cli import main
from fsl_core.methods import METHODS


def blocks(page, language):
    return re.findall(
        f"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S
    )


@pytest.mark.parametrize("page", ["README.md", "book/api.md", "book/records.md"])
def test_python_examples_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    for example in blocks(page, "python"):
        exec(example, scope)
    assert "±" in capsys.readouterr().out


def test_the_page_on_your_own_code_can_be_followed(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    scope, page = (
        {"__name__": "__main__"},
        (ROOT / "book/extending.md").read_text("utf-8"),
    )
    for language, block in re.findall("```(python|bash)\n(.*?)```", page, re.S):
        block = block.replace("\\\n", "")
        if block.startswith("# my.py"):
            Path("my.py").write_text(block)
        elif language == "python":
            exec(block, scope)
        else:
            assert not any(main(shlex.split(line)[1:]) for line in block.splitlines())
    assert "| runs/mine-" in capsys.readouterr().out
    assert list(Path("logs").glob("events.out.tfevents*"))


def functions_of(module):
    members = inspect.getmembers(module, inspect.isfunction)
    return {n for n, f in members if f.__module__ == module.__name__ and n[0] != "_"}


def test_the_api_page_describes_and_uses_every_part():
    helpers = {"conv", "conv_block", "residual_stages", "batch_norms", "output_shape"}
    names = (
        (functions_of(backbones) - helpers)
        | functions_of(losses)
        | functions_of(distances)
    )
    names |= {method.__name__ for method in METHODS.values()}
    names |= {name for name in vars(samplers) if name.endswith("Sampler")}
    page, examples = (
        (ROOT / "book/api.md").read_text("utf-8"),
        blocks("book/api.md", "python"),
    )
    for name in names:
        assert re.search(rf"auto\w+:: [\w.]*\b{name}\n", page), name
        assert re.search(rf"\b{name}\(", "".join(examples)), name

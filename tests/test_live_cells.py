"""The code that a chapter shows is the package's, and is what its live run trains."""

import re

import nbformat
import pytest
import torch
from helpers import ROOT, noise_set, tiny_recipe
from package_cells import current_sources

from fsl_core.imageset import as_input
from fsl_core.methods import METHODS
from fsl_core.training.objective import Objective

# For each chapter, a mistake that a reader might make in the cell of its loss.
MISTAKES = {
    "protonet": ("F.cross_entropy(scores, labels)", "F.cross_entropy(-scores, labels)"),
    "fan": ("(bias - offsets).square()", "(bias - offsets).abs()"),
    "wpnet": ("[..., :, None] - distances", "[..., :, None] + distances"),
    "mmbogec": ("left_quotients(planes))]", "left_quotients(planes).T)]"),
    "mcp": ("entropy + kl_weight * kl", "-entropy + kl_weight * kl"),
    "cmtl": ("(s + a * s_y)", "(s - a * s_y)"),
}
each_chapter = pytest.mark.parametrize("name", MISTAKES)


def chapter(name):
    return nbformat.read(ROOT / "book" / f"{name}.ipynb", as_version=4)


def class_in_cells(name, before="", after=""):
    """Run a chapter's imports and live cells, with one edit, and return its method."""
    notebook = chapter(name)
    imports = [cell.source for cell in notebook.cells if cell.cell_type == "code"][1]
    live = [cell.source for cell, _ in current_sources(notebook)]
    code = "\n".join([imports, *live])
    assert before in code
    scope = {"__name__": __name__}
    exec(compile(code.replace(before, after), name, "exec"), scope)
    return scope[METHODS[name].__name__]


def first_loss(name, kind=None):
    """Return what the first step of a run would minimise."""
    recipe = tiny_recipe(name)
    data, stage = noise_set([14] * 5), recipe.stages[0]
    method = recipe.build(5, kind).stage(stage.name)
    rows = stage.sampler(data, 0).draw(0, 1)[0][0]
    objective = Objective(method, stage, data)
    return objective(as_input(data.images[rows]), data.labels[rows])["loss"].item()


@each_chapter
def test_the_cells_are_the_packages_code(name):
    for cell, source in current_sources(chapter(name)):
        assert cell.source == source, "run `make tables`"


@each_chapter
def test_the_live_run_is_given_the_cells_class(name):
    code = "\n".join(cell.source for cell in chapter(name).cells)
    first_run = re.search(rf'= chapter\.run\(\s*"{name}".*', code)[0]
    assert f"kind={METHODS[name].__name__}" in first_run


@each_chapter
def test_the_loss_is_the_packages_until_a_cell_is_edited(name):
    expected = pytest.approx(first_loss(name), rel=1e-4)
    assert first_loss(name, class_in_cells(name)) == expected
    assert first_loss(name, class_in_cells(name, *MISTAKES[name])) != expected


@each_chapter
def test_the_cells_method_scores_as_the_packages(name):
    recipe = tiny_recipe(name)
    images = torch.rand(8, 3, 16, 16)
    scores = []
    for kind in (None, class_in_cells(name)):
        method = recipe.build(5, kind).eval()
        with torch.no_grad():
            support, queries = method.embed(images)[None].split([5, 3], dim=1)
            scores.append(method.adapt(support, torch.arange(5), 5)(queries))
    torch.testing.assert_close(*scores, rtol=1e-3, atol=1e-4)

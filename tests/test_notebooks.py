"""The stored chapters. nbval runs them; these tests hold what it cannot see."""

import json
import re
from itertools import pairwise

import nbformat
import pytest
from helpers import ROOT
from refresh_tables import GPU_SECTION, current_readme, current_tables

CHAPTERS = sorted((ROOT / "book").glob("*.ipynb"))
each_chapter = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)


def code_cells(path):
    cells = [
        cell
        for cell in json.loads(path.read_bytes())["cells"]
        if cell["cell_type"] == "code"
    ]
    return [cell | {"source": "".join(cell["source"])} for cell in cells]


def test_the_contents_list_every_page():
    listed = re.findall(r"book/(\w+)", (ROOT / "_toc.yml").read_text())
    pages = [*CHAPTERS, *(ROOT / "book").glob("*.md")]
    assert sorted(listed) == sorted(page.stem for page in pages)


@each_chapter
def test_it_is_a_whole_quick_run(path):
    cells = code_cells(path)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert "".join(cells[0]["outputs"][0]["text"]).startswith(
        "Scale: quick. Data: glyphs."
    )
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [
        o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"
    ]
    assert not re.search(
        r"/(home|root|tmp|work|Users)/\w+/\w+[/.]", json.dumps(outputs)
    )
    assert path.stat().st_size < 1_000_000


@each_chapter
def test_every_figure_has_alt_text_and_a_caption(path):
    for cell in code_cells(path):
        kinds = [kind for output in cell["outputs"] for kind in output.get("data", {})]
        if any(kind.startswith("image/") for kind in kinds):
            assert cell["metadata"]["mystnb"]["image"]["alt"]
            assert cell["metadata"]["mystnb"]["figure"]["caption"]


@each_chapter
def test_a_solution_follows_a_starter_cell_and_shows_nothing(path):
    cells = code_cells(path)
    for before, cell in pairwise(cells):
        if cell["source"].startswith("# @title Solution"):
            assert "# Your turn" in before["source"]
            assert before["outputs"] == cell["outputs"] == []


@each_chapter
def test_listings_and_recorded_tables_are_current(path):
    for cell, text in current_tables(nbformat.read(path, as_version=4)):
        assert cell.outputs[0].data["text/markdown"] == text, "run `make tables`"


def test_the_readmes_gpu_results_are_current():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert GPU_SECTION.search(readme) and current_readme() == readme, (
        "run `make tables`"
    )


@each_chapter
def test_it_announces_the_runs_that_it_makes(path):
    first, *later = (cell["source"] for cell in code_cells(path))
    announced = "".join(re.findall(r'RUNS = "(.*)"', first)).split()
    made = re.findall(r'chapter\.run\(\s*"(\w+)"', "\n".join(later))
    in_a_loop = any("for name in RUNS.split()" in source for source in later)
    assert announced == made or (in_a_loop and not made)


def test_the_chapters_share_one_set_up():
    before_the_chapters_own_lines = {
        code_cells(path)[0]["source"].rpartition("import Chapter")[0]
        for path in CHAPTERS
    }
    assert len(before_the_chapters_own_lines) == 1

"""Update the chapters' package code and recorded tables, and the README's GPU results.

It trains nothing, so it takes seconds where executing the chapters takes minutes.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from package_cells import current_sources

from fsl_core.book.gpu_records import gpu_runs

ROOT = Path(__file__).resolve().parents[1]
TABLE = "nbval-check-output"
# A plot of records is not drawn again here, but the table under it uses its names.
PLOT = "recorded-plot"
GPU_SECTION = re.compile(r"(?<=<!-- GPU -->\n).*?(?=<!-- /GPU -->)", re.DOTALL)


def current_tables(notebook: Any) -> Iterator[tuple[Any, str]]:
    """Yield each cell that shows only source or records, with the text that it would
    show now.
    """
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    scope: dict[str, Any] = {}
    exec(cells[1].source, scope)  # the imports
    for cell in cells:
        tags = cell.metadata.get("tags", ())
        if TABLE in tags or PLOT in tags:
            *statements, shown = map(ast.unparse, ast.parse(cell.source).body)
            exec("\n".join(statements), scope)
        if TABLE in tags:
            yield cell, eval(shown, scope).text


def current_readme() -> str:
    readme = (ROOT / "README.md").read_text("utf-8")
    return GPU_SECTION.sub(lambda match: f"\n{gpu_runs().text}\n\n", readme)


def main() -> None:
    for path in sorted(ROOT.glob("book/*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        for cell, source in current_sources(notebook):
            cell.source = source
        for cell, text in current_tables(notebook):
            data = {"text/markdown": text, "text/plain": text}
            count = cell.execution_count
            cell.outputs = [
                nbformat.v4.new_output("execute_result", data, execution_count=count)
            ]
        nbformat.write(notebook, path)
    (ROOT / "README.md").write_text(current_readme(), "utf-8")


if __name__ == "__main__":
    main()

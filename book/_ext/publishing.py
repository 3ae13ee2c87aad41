"""Sphinx extension that lets a chapter opened alone find the package.

The site always offers the package as an archive. If FSL_REPOSITORY holds the
repository's address, the site's copies of the chapters install from there and get a
Colab button.
"""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config

from fsl_core.system.provenance import commit
from fsl_core.system.storage import PACKAGE

REPOSITORY = os.environ.get("FSL_REPOSITORY", "")
ROOT = PACKAGE.parent
PACKED = (
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "fsl_core/**/*.py",
    "fsl_core/py.typed",
)


def add_buttons(app: Sphinx, config: Config) -> None:
    if REPOSITORY:
        config.html_theme_options.update(
            repository_url=REPOSITORY,
            # Colab must open the published copy, since only that one holds the address.
            repository_branch="gh-pages",
            path_to_docs="_sources",
            use_repository_button=True,
            launch_buttons={"colab_url": "https://colab.research.google.com"},
        )


def offer_the_archive(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    """Put the package beside the notebook in the download menu."""
    archive = {
        "type": "link",
        "url": context["pathto"]("fsl-book.zip", 1),
        "text": ".zip",
        "tooltip": "Download the package, which a notebook needs",
        "icon": "fas fa-file-zipper",
        "label": "download-package-button",
    }
    for menu in context["header_buttons"]:
        if menu.get("label") == "download-buttons":
            menu["buttons"].append(archive)


def publish(app: Sphinx, error: Exception | None) -> None:
    site = Path(app.outdir)
    files = [file for pattern in PACKED for file in ROOT.glob(pattern)]
    files += [file for file in (ROOT / "data/results").rglob("[!.]*") if file.is_file()]
    with zipfile.ZipFile(site / "fsl-book.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(files):
            archive.write(file, "fsl-book" / file.relative_to(ROOT))
        archive.writestr("fsl-book/fsl_core/COMMIT", commit() or "$unknown$")
    for path in (site / "_sources").rglob("*.ipynb"):
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            filled = f"REPOSITORY = {json.dumps(REPOSITORY)}"
            cell["source"] = "".join(cell["source"]).replace('REPOSITORY = ""', filled)
        path.write_text(json.dumps(notebook, indent=1))


def setup(app: Sphinx) -> None:
    app.connect("config-inited", add_buttons)
    # The theme builds its menus at 501.
    app.connect("html-page-context", offer_the_archive, priority=502)
    app.connect("build-finished", publish)

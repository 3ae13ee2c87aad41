"""The built site in a browser, and a chapter that is opened alone."""

import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from check_setup_cell import environment_without, first_cell
from helpers import ROOT

PAGES = sorted(
    page.stem for page in (ROOT / "book").iterdir() if page.suffix in (".md", ".ipynb")
)
FLAGS = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
SMALLEST_EQUATION = 10
EQUATIONS = """all => all.map(box => [
    box.scrollWidth > box.clientWidth + 1,
    parseFloat(getComputedStyle(box).fontSize),
    box.textContent,
])"""
CUT_OFF = """boxes => boxes
    .filter(box => box.scrollWidth > box.clientWidth + 1)
    .map(box => box.innerText.slice(0, 60))"""
FIRST_COLUMNS_STAY = """all => all.every(table => {
    table.parentElement.scrollLeft = 10000;
    return table.rows[1].cells[0].getBoundingClientRect().left >= 0;
})"""


def build(source, out, repository=""):
    command = [
        sys.executable,
        "-c",
        "from jupyter_book.cli.main import main; main()",
        "build",
    ]
    environment = os.environ | {"FSL_REPOSITORY": repository}
    subprocess.run(
        [*command, "-q", "-W", source, "--path-output", out],
        env=environment,
        check=True,
    )
    return out / "_build/html"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def visit(site):
    """Open a page at phone width. Returns it, with its failed and outside requests."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    home = f"http://127.0.0.1:{server.server_port}/"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)

        def open_page(name):
            page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []

            def refuse(route):
                faults.append(route.request.url)
                route.abort()

            page.route(lambda url: not url.startswith(home), refuse)
            page.on("response", lambda answer: answer.ok or faults.append(answer.url))
            page.goto(f"{home}book/{name}.html")
            page.wait_for_selector("body[data-fitted]", state="attached")
            return page, faults

        yield open_page
    server.shutdown()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_renders_with_no_network(name, visit, site):
    page, faults = visit(name)
    assert faults == []
    assert page.locator("[data-mjx-error], mjx-merror").count() == 0
    assert page.locator("article .math:not(:has(mjx-container))").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for cut_off, pixels, text in page.locator("div.math").evaluate_all(EQUATIONS):
        assert not cut_off and pixels >= SMALLEST_EQUATION, text
    sentences = ".stream pre, #what-the-paper-leaves-open > div:has(> table)"
    assert page.locator(sentences).evaluate_all(CUT_OFF) == []
    assert page.locator("div.cell_output :not(a) > img").count() == 0
    assert page.locator("article table").evaluate_all(FIRST_COLUMNS_STAY)
    assert page.locator("a.btn-download-package-button").count() == 1
    for link in map(
        urlsplit, page.locator("a[href]").evaluate_all("all => all.map(a => a.href)")
    ):
        if link.hostname == "127.0.0.1":
            target = site / unquote(link.path).lstrip("/")
            assert target.is_file(), link
            assert not link.fragment or f'id="{link.fragment}"' in target.read_text(
                "utf-8"
            ), link
    assert "colab.research" not in page.content()
    page.close()


def test_the_menu_opens_on_a_phone(visit):
    page, _ = visit("intro")
    page.locator("button.primary-toggle:visible").click()
    page.locator("nav.bd-links a", has_text="Prototypical networks").click()
    page.wait_for_url("**/protonet.html")


@pytest.fixture
def alone(tmp_path):
    """Run a chapter's first cell in an empty folder, with every dependency but not the
    package.
    """
    python = environment_without(tmp_path / "env", "fsl_core")
    (tmp_path / "empty").mkdir()
    # pip reads the second setting in reverse: it builds with the hatchling that is
    # already here.
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "FSL_SCALE": "quick"}

    def run_first_cell(notebook):
        source = first_cell(notebook)
        use = "import fsl_core; r = fsl_core.recorded('protonet-omniglot');"
        use += "r.load_method()"
        command = [python, "-c", f"{source}\n{use}; print(r.folder)"]
        options = {"cwd": tmp_path / "empty", "capture_output": True, "text": True}
        return subprocess.run(command, env=os.environ | offline, **options)

    return run_first_cell


def test_a_chapter_installs_from_the_sites_archive(alone, site, tmp_path):
    chapter = site / "_sources/book/protonet.ipynb"
    assert "fsl-book.zip beside this notebook" in alone(chapter).stderr
    shutil.copy(site / "fsl-book.zip", tmp_path / "empty")
    done = alone(chapter)
    assert str(tmp_path / "env") in done.stdout, done.stderr


def one_chapter(folder):
    shutil.copytree(ROOT / "book", folder / "book")
    shutil.copy(ROOT / "_config.yml", folder)
    (folder / "_toc.yml").write_text("format: jb-book\nroot: book/episodes\n")
    # The pages that it links to are not in this book. The whole site's test has those.
    chapter = folder / "book/episodes.ipynb"
    other_page = r"\]\(\w+\.(md|ipynb)[^)]*\)"
    chapter.write_text(re.sub(other_page, "]", chapter.read_text("utf-8")), "utf-8")
    return folder


def test_a_published_chapter_has_a_button_and_installs_from_git(alone, tmp_path):
    repository, address = tmp_path / "repository", "https://github.com/owner/book"
    for name in ("fsl_core", "data/results"):
        shutil.copytree(
            ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, repository)
    git = [
        "git",
        "-C",
        repository,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        subprocess.run([*git, *words], check=True, capture_output=True)

    site = build(one_chapter(tmp_path / "source"), tmp_path, address)
    button = "colab.research.google.com/github/owner/book/blob/gh-pages"
    button += "/_sources/book/episodes.ipynb"
    assert button in (site / "book/episodes.html").read_text("utf-8")
    chapter = site / "_sources/book/episodes.ipynb"
    chapter.write_text(chapter.read_text().replace(address, repository.as_uri()))
    done = alone(chapter)
    assert str(tmp_path / "env") in done.stdout, done.stderr

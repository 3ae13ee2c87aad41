"""Execute the chapters at one scale.

`quick` rewrites the stored notebooks. Other scales work on a copy under _build/, so
that benchmark images never reach a commit.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]


def copy_of_book(folder: Path) -> Path:
    shutil.copytree(ROOT / "book", folder / "book", dirs_exist_ok=True)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, folder)
    return folder


def execute(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    options = {"timeout": None, "record_timing": False, "coalesce_streams": True}
    NotebookClient(
        notebook, resources={"metadata": {"path": ROOT}}, **options
    ).execute()
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scale", choices=("quick", "standard", "paper"))
    parser.add_argument("chapters", nargs="*", help="such as protonet (default: all)")
    args = parser.parse_args()
    os.environ.update(FSL_SCALE=args.scale, TQDM_DISABLE="1")
    if args.scale == "quick":
        source = ROOT
        for name in ("FSL_DATA", "FSL_TARGET", "FSL_STEPS"):
            os.environ.pop(name, None)
    else:
        source = copy_of_book(ROOT / "_build" / args.scale)
    for name in args.chapters or sorted(
        path.stem for path in source.glob("book/*.ipynb")
    ):
        started = time.monotonic()
        execute(source / "book" / f"{name}.ipynb")
        print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()

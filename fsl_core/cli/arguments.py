"""The arguments that each `fsl` command takes."""

import argparse
import math
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from ..errors import FewShotError
from ..methods import METHODS
from ..recipes import SCALES
from ..results import Protocol
from ..system.storage import results_dir


def _minutes(text: str) -> float:
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError(
        f"needs a number of minutes, 0 or more, not {text!r}"
    )


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of all but a recipe's settings, which `overrides` reads."""
    parser = argparse.ArgumentParser(
        "fsl", description="Few-shot image classification."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )

    listing = command(
        "list", "Show the methods, data sets and experiments, or a recipe."
    )
    listing.add_argument("method", nargs="?", help="show this method's settings")
    listing.add_argument(
        "--data", default="miniimagenet", help="for this data (miniimagenet)"
    )

    running = command("run", "Train a method, test it and write its record.")
    running.epilog = (
        "Any setting that `fsl list METHOD` shows is a flag too, such as --steps 500."
    )
    running.add_argument("method", help=f"{', '.join(METHODS)}, or FILE.py:Class")
    running.add_argument(
        "--data", required=True, help="a data set's name, or a folder's path"
    )
    running.add_argument("--out", required=True, type=Path, help="the run's folder")

    testing = command(
        "evaluate", "Test a finished run. What is not given is as in its record."
    )
    testing.add_argument(
        "folder", type=Path, help="a run's folder, or a recorded experiment"
    )
    testing.add_argument("--data", help="a data set's name, or a folder's path")
    testing.add_argument(
        "--code",
        action="append",
        default=[],
        metavar="FILE.py",
        help="your own method or backbone",
    )
    testing.add_argument(
        "--split", choices=("test", "val"), help="which classes to score"
    )
    for name in asdict(Protocol()):
        testing.add_argument(f"--{name}", type=int, metavar="N")
    testing.add_argument(
        "--variant", default="default", help="the one that --json prints"
    )
    testing.add_argument(
        "--json", action="store_true", help="print the first result as JSON"
    )

    comparing = command(
        "compare", "Compare models, each over its seeds, with the last one."
    )
    comparing.add_argument(
        "groups", nargs="+", metavar="PATTERN", help="such as 'runs/mine-*'"
    )
    comparing.add_argument(
        "--format", choices=("markdown", "csv", "latex"), default="markdown"
    )

    batch = command("reproduce", "Run the book's experiments that have no record yet.")
    batch.add_argument(
        "names", nargs="*", help="names or patterns, such as 'protonet-*' (all)"
    )
    batch.add_argument(
        "--results", type=Path, default=results_dir(), help="where records go"
    )
    batch.add_argument(
        "--work", type=Path, default=Path("runs"), help="where runs work (runs)"
    )

    fitting = command(
        "fit", "Make a classifier from a few labelled photos of each class."
    )
    fitting.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a folder, zip, csv of labels or predictions, or a classifier",
    )
    for what in ("photo", "label"):
        summary = f"the csv's column of {what}s, if it cannot be told"
        fitting.add_argument(
            f"--{what}-column", default="", metavar="NAME", help=summary
        )
    fitting.add_argument(
        "--out", required=True, type=Path, help="the classifier's file"
    )
    fitting.add_argument(
        "--model", help="a timm model's name or a run's folder (DINOv2-S)"
    )

    using = command("predict", "Classify a photo, or every one in a folder or zip.")
    using.add_argument("file", help="a classifier that `fsl fit` wrote")
    using.add_argument(
        "photos", help="a photo, or a folder or zip, searched at every depth"
    )
    using.add_argument(
        "--out", type=Path, default="predictions.csv", help="(predictions.csv)"
    )
    using.add_argument(
        "--sheet", default="", metavar="PAGE.html", help="write a contact sheet"
    )

    for sub in (listing, running):
        sub.add_argument(
            "--scale", choices=SCALES, default="standard", help="(standard)"
        )
    for sub in (running, batch):
        sub.add_argument(
            "--time-limit",
            type=_minutes,
            default=math.inf,
            metavar="MINUTES",
            help="then save and stop",
        )
        sub.add_argument(
            "--compile", action="store_true", help="torch.compile the backbone"
        )
        sub.add_argument(
            "--no-graphs",
            dest="graphs",
            action="store_false",
            help="train without CUDA graphs",
        )
    for sub in (running, testing, batch, fitting, using):
        sub.add_argument("--device", help="cuda, mps or cpu (the first that exists)")
    return parser


def overrides(words: list[str]) -> dict[str, str]:
    """Read `--name value` and `--name=value` pairs."""
    parts = [
        part for w in words for part in (w.split("=", 1) if w.startswith("--") else [w])
    ]
    names = parts[::2]
    values = [*parts[1::2], "--"]
    for name, value in zip(names, values, strict=False):
        if not name.startswith("--") or value.startswith("--"):
            raise FewShotError(
                f"Expected `--setting VALUE` at {name!r}. See `fsl list METHOD`."
            )
    return {
        name[2:].replace("-", "_"): value
        for name, value in zip(names, values, strict=False)
    }

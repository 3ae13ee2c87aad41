"""The `fsl` command."""

import argparse
import hashlib
import json
import math
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from .data import DATA_SETS, ImageSet, load
from .devices import keep_freed_memory, pick_device
from .errors import FewShotError, OutOfTime, choose
from .evaluation import Evaluator
from .experiments import EXPERIMENTS
from .methods import METHODS
from .ranks import joined
from .recipes import SCALES, make_recipe
from .recipes.recipe import as_text, flag
from .records import Record, is_recorded, read_record
from .reproduce import reproduce
from .results import Protocol
from .runs import run
from .storage import cache_dir, results_dir


def _say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def _list(args: argparse.Namespace) -> None:
    if args.method:
        for name, value in make_recipe(args.method, args.data, args.scale).settings().items():
            print(f"{flag(name):<20}{as_text(value)}")
        return
    print("Methods (`fsl list METHOD` shows the settings):")
    for name, method in METHODS.items():
        print(f"  {name:<12}{(method.__doc__ or '').splitlines()[0]}")
    print(
        f"\nData sets:\n  {', '.join(DATA_SETS)}\n\nScales:\n  {', '.join(SCALES)}\n\nExperiments:"
    )
    for experiment in EXPERIMENTS:
        print(f"  {'recorded' if is_recorded(experiment.name) else 'not run':<12}{experiment.name}")


def _overrides(words: list[str]) -> dict[str, str]:
    """Read `--name value` and `--name=value` pairs."""
    parts = [part for w in words for part in (w.split("=", 1) if w.startswith("--") else [w])]
    names, values = parts[::2], [*parts[1::2], "--"]
    for name, value in zip(names, values, strict=False):
        if not name.startswith("--") or value.startswith("--"):
            raise FewShotError(f"Expected `--setting VALUE` at {name!r}. See `fsl list METHOD`.")
    return {name[2:].replace("-", "_"): value for name, value in zip(names, values, strict=False)}


def _run(args: argparse.Namespace) -> None:
    recipe = make_recipe(args.method, args.data, args.scale, **_overrides(args.settings))
    limit = 60 * args.time_limit
    done = run(
        recipe, args.out, time_limit=limit, device=args.device, compile=args.compile, log=_say
    )
    print(*done.record.results, sep="\n")
    _say(f"The record and the weights are in {args.out}.")


def _evaluations(record: Record, args: argparse.Namespace, progress: Path) -> Iterator[str]:
    method, recipe = record.load_method(), record.recipe
    given = {name: getattr(args, name) for name in asdict(Protocol())}
    given = {name: value for name, value in given.items() if value is not None}
    for name in [args.data] if args.data else recipe.targets or [recipe.data]:
        evaluator = Evaluator(method, _test_images(record, name), args.device)
        for protocol in dict.fromkeys(replace(p, **given) for p in recipe.tests_on(evaluator.data)):
            results = evaluator.variants(protocol, progress, rank=args.rank)
            yield (
                json.dumps(choose("variant", args.variant, results).to_json())
                if args.json
                else ("\n".join(map(str, results.values())))
            )


def _evaluate(args: argparse.Namespace) -> None:
    record = read_record(args.folder)
    # A killed test resumes from the cache. A finished one is forgotten, so that it is a real check.
    identity = hashlib.sha256(repr((record.fields, args.rank)).encode()).hexdigest()[:16]
    progress = cache_dir() / f"unfinished-{identity}"
    for text in islice(_evaluations(record, args, progress), 1 if args.json else None):
        if args.rank.number == 0:
            print(text, flush=True)
    shutil.rmtree(progress, ignore_errors=True)


def _test_images(record: Record, name: str) -> ImageSet:
    everything = load(name, "unseen", record.recipe.image_size)
    data = record.unseen(everything)
    if left_out := len(everything.class_names) - len(data.class_names):
        _say(f"Left out {left_out} classes on which this run trained or validated.")
    tested = {result.data_hash: result.data for result in record.results}
    if data.hash not in tested:
        known = ", ".join(f"{name} with hash {value}" for value, name in tested.items())
        _say(f"These images have hash {data.hash}, which differs from the record's: {known}.")
    return data


def _reproduce(args: argparse.Namespace) -> None:
    chosen = [e for e in EXPERIMENTS if any(fnmatchcase(e.name, p) for p in args.names or ["*"])]
    if not chosen:
        raise FewShotError(f"No experiment matches {' '.join(args.names)}. See `fsl list`.")
    if not args.names and pick_device(args.device).type == "cpu":
        _say("`paper` runs take days on a CPU, so they are left out. Name one to run it.")
        chosen = [experiment for experiment in chosen if experiment.scale != "paper"]
    limit = 60 * args.time_limit
    # A fixed share keeps each run with its checkpoints, even if the machines share no disk.
    mine = chosen[args.rank.number :: args.rank.count]
    try:
        failed = reproduce(mine, args.results, args.work, limit, args.device, args.compile, _say)
    except OutOfTime:
        args.rank.gather([])
        raise
    # torchrun ends all its processes when one fails, so none fails until all have finished.
    if failed := [name for names in args.rank.gather(failed) for name in names]:
        raise FewShotError(f"These could not run, for the reasons above: {', '.join(failed)}.")


def _fit(args: argparse.Namespace) -> None:
    from .classifier import FewShotClassifier, labelled_photos, require_replaceable

    require_replaceable(args.out)
    classifier = FewShotClassifier(device=args.device)
    classifier.model = args.model or classifier.model
    with labelled_photos(args.photos) as (paths, labels):
        classifier.fit(paths, labels).save(args.out)
    print(classifier.review_)
    _say(f"The classifier is in {args.out}.")


def _predict(args: argparse.Namespace) -> None:
    from .classifier import FewShotClassifier, predict_folder

    classifier = FewShotClassifier.load(args.file, args.device)
    counts = predict_folder(classifier, args.photos, args.out, args.sheet)
    found = ", ".join(f"{counts[status]} {status}" for status in ("ok", "unsure", "error"))
    print(f"{counts.total()} photos: {found}. The predictions are in {args.out}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fsl", description="Few-shot image classification.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    listing = command("list", "Show the methods, data sets and experiments, or a recipe.")
    listing.add_argument("method", nargs="?", help="show this method's settings")
    listing.add_argument("--data", default="miniimagenet", help="for this data (miniimagenet)")

    running = command("run", "Train a method, test it and write its record.")
    running.epilog = "Any setting that `fsl list METHOD` shows is a flag too, such as --steps 500."
    running.add_argument("method", help=", ".join(METHODS))
    running.add_argument("--data", required=True, help="a data set's name, or a folder's path")
    running.add_argument("--out", required=True, type=Path, help="the run's folder")

    testing = command("evaluate", "Test a finished run. What is not given is as in its record.")
    testing.add_argument("folder", type=Path, help="a folder that holds record.json")
    testing.add_argument("--data", help="a data set's name, or a folder's path")
    for name in asdict(Protocol()):
        testing.add_argument(f"--{name}", type=int, metavar="N")
    testing.add_argument("--variant", default="default", help="the one that --json prints")
    testing.add_argument("--json", action="store_true", help="print the first result as JSON")

    batch = command("reproduce", "Run the book's experiments that have no record yet.")
    batch.add_argument("names", nargs="*", help="names or patterns, such as 'protonet-*' (all)")
    batch.add_argument("--results", type=Path, default=results_dir(), help="where records go")
    batch.add_argument("--work", type=Path, default=Path("runs"), help="where runs work (runs)")

    fitting = command("fit", "Make a classifier from a few labelled photos of each class.")
    fitting.add_argument("photos", help="a folder or zip of class folders, or a csv of labels")
    fitting.add_argument("--out", required=True, type=Path, help="the classifier's file")
    fitting.add_argument("--model", help="a timm model's name or a run's folder (DINOv2-S)")

    using = command("predict", "Classify every image in a folder or zip.")
    using.add_argument("file", help="a classifier that `fsl fit` wrote")
    using.add_argument("photos", help="a folder or zip, searched at every depth")
    using.add_argument("--out", type=Path, default="predictions.csv", help="(predictions.csv)")
    using.add_argument("--sheet", default="", metavar="PAGE.html", help="write a contact sheet")

    for sub in (listing, running):
        sub.add_argument("--scale", choices=SCALES, default="standard", help="(standard)")
    for sub in (running, batch):
        sub.add_argument(
            "--time-limit",
            type=float,
            default=math.inf,
            metavar="MINUTES",
            help="then save and stop",
        )
        sub.add_argument("--compile", action="store_true", help="torch.compile the backbone")
    for sub in (running, testing, batch, fitting, using):
        sub.add_argument("--device", help="cuda, mps or cpu (the first that exists)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 on success or a clean stop, 2 on bad input, 130 on Ctrl-C."""
    parser = _parser()
    args, settings = parser.parse_known_args(argv)
    if settings and args.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(settings)}")
    args.settings = settings
    keep_freed_memory()
    actions = {f.__name__[1:]: f for f in (_list, _run, _evaluate, _reproduce, _fit, _predict)}
    try:
        with joined() as args.rank:
            if args.rank.count > 1 and args.command not in ("evaluate", "reproduce"):
                raise FewShotError("Only `evaluate` and `reproduce` share work under torchrun.")
            actions[args.command](args)
    except (FewShotError, OSError) as error:
        _say(f"fsl: {error}")
        return 2
    except OutOfTime as stop:
        _say(f"{stop} The time limit has passed. Repeat the command to carry on.")
    except KeyboardInterrupt:
        _say("Interrupted. Nothing saved earlier is lost; repeat the command to carry on.")
        return 130
    return 0

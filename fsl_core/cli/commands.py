"""What each `fsl` command does with its arguments."""

import argparse
import hashlib
import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from ..data import DATA_SETS, ImageSet, load
from ..devices import pick_device
from ..errors import FewShotError, OutOfTime, choose
from ..estimates import estimated_seconds
from ..evaluation import Evaluator
from ..experiments import EXPERIMENTS, earlier_experiments
from ..methods import METHODS
from ..recipes import SCALES, make_recipe
from ..recipes.recipe import as_text, flag
from ..records import EARLIER, Record, find_record, is_recorded
from ..reproduce import reproduce
from ..results import Protocol
from ..runs import run
from ..storage import cache_dir
from .arguments import overrides


def say(message: str) -> None:
    """Tell the user something without disturbing the results on standard output."""
    tqdm.write(message, file=sys.stderr)


def _list(args: argparse.Namespace) -> None:
    if args.method:
        for name, value in make_recipe(args.method, args.data, args.scale).settings().items():
            print(f"{flag(name):<30}{as_text(value)}")
        return
    print("Methods (`fsl list METHOD` shows the settings):")
    for name, method in METHODS.items():
        print(f"  {name:<12}{(method.__doc__ or '').splitlines()[0]}")
    print(f"\nData sets:\n  {', '.join(DATA_SETS)}\n\nScales:\n  {', '.join(SCALES)}")
    print("\nExperiments, in the order of `fsl reproduce`, with estimated minutes on an H100:")
    for experiment in EXPERIMENTS:
        state = "recorded" if is_recorded(experiment.name) else "not run"
        minutes = estimated_seconds(experiment.recipe) / 60
        print(f"  {state:<10}{minutes:>7.1f}  {experiment.name}")


def _run(args: argparse.Namespace) -> None:
    recipe = make_recipe(args.method, args.data, args.scale, **overrides(args.settings))
    limit = 60 * args.time_limit
    done = run(
        recipe,
        args.out,
        time_limit=limit,
        device=args.device,
        compile=args.compile,
        graphs=args.graphs,
        log=say,
    )
    print(*done.record.results, sep="\n")
    say(f"The record and the weights are in {args.out}.")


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
    record = find_record(args.folder)
    if record.folder and not args.folder.exists():
        say(f"Testing the weights in {record.folder}.")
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
        say(f"Left out {left_out} classes on which this run trained or validated.")
    tested = {result.data_hash: result.data for result in record.results}
    if data.hash not in tested:
        known = ", ".join(f"{name} with hash {value}" for value, name in tested.items())
        say(f"These images have hash {data.hash}, which differs from the record's: {known}.")
    return data


def _reproduce(args: argparse.Namespace) -> None:
    earlier = any(name.startswith(EARLIER) for name in args.names)
    listed = [*EXPERIMENTS, *earlier_experiments()] if earlier else EXPERIMENTS
    chosen = [e for e in listed if any(fnmatchcase(e.name, p) for p in args.names or ["*"])]
    if not chosen:
        raise FewShotError(f"No experiment matches {' '.join(args.names)}. See `fsl list`.")
    if not args.names and pick_device(args.device).type == "cpu":
        say("Runs at a paper's size take days on a CPU, so they are left out. Name one to run it.")
        chosen = [experiment for experiment in chosen if not experiment.needs_gpu]
    limit = 60 * args.time_limit
    # A fixed share keeps each run with its checkpoints, even if the machines share no disk.
    mine = chosen[args.rank.number :: args.rank.count]
    try:
        failed = reproduce(
            mine, args.results, args.work, limit, args.device, args.compile, say, args.graphs
        )
    except (OutOfTime, FewShotError):
        args.rank.gather([])
        raise
    # torchrun ends all its processes when one fails, so none fails until all have finished.
    if failed := [name for names in args.rank.gather(failed) for name in names]:
        raise FewShotError(f"These could not run, for the reasons above: {', '.join(failed)}.")


def _fit(args: argparse.Namespace) -> None:
    from ..classifier import FewShotClassifier, labelled_photos, require_replaceable

    require_replaceable(args.out)
    classifier = FewShotClassifier(device=args.device)
    classifier.model = args.model or classifier.model
    with labelled_photos(args.photos) as (paths, labels):
        classifier.fit(paths, labels).save(args.out)
    print(classifier.review_)
    say(f"The classifier is in {args.out}.")


def _predict(args: argparse.Namespace) -> None:
    from ..classifier import FewShotClassifier, predict_folder

    classifier = FewShotClassifier.load(args.file, args.device)
    counts = predict_folder(classifier, args.photos, args.out, args.sheet)
    found = ", ".join(f"{counts[status]} {status}" for status in ("ok", "unsure", "error"))
    print(f"{counts.total()} photos: {found}. The predictions are in {args.out}.")


COMMANDS = {f.__name__[1:]: f for f in (_list, _run, _evaluate, _reproduce, _fit, _predict)}

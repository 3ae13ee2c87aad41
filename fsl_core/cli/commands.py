"""What each `fsl` command does with its arguments."""

import argparse
from fnmatch import fnmatchcase

from ..data import DATA_SETS
from ..errors import FewShotError, OutOfTime
from ..experiments.experiment import earlier_experiments
from ..experiments.reproduce import reproduce
from ..experiments.table import EXPERIMENTS
from ..methods import METHODS
from ..recipes import SCALES, make_recipe
from ..recipes.estimates import estimated_seconds
from ..recipes.options import as_text, flag
from ..runner.comparison import compare
from ..runner.pipeline import run
from ..runner.records import EARLIER, is_recorded
from ..system.devices import pick_device
from .arguments import overrides
from .evaluate import evaluate
from .output import say
from .photos import fit, predict


def _list(args: argparse.Namespace) -> None:
    if args.method:
        for name, value in (
            make_recipe(args.method, args.data, args.scale).settings().items()
        ):
            print(f"{flag(name):<30}{as_text(value)}")
        return
    print("Methods (`fsl list METHOD` shows the settings):")
    for name, method in METHODS.items():
        print(f"  {name:<12}{(method.__doc__ or '').splitlines()[0]}")
    print(f"\nData sets:\n  {', '.join(DATA_SETS)}\n\nScales:\n  {', '.join(SCALES)}")
    print(
        "\nExperiments, in the order of `fsl reproduce`, with estimated minutes on "
        "an H100:"
    )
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


def _compare(args: argparse.Namespace) -> None:
    comparison = compare(*args.groups)
    print(getattr(comparison, f"to_{args.format}")())
    if args.format == "csv":
        say(comparison.note)


def _reproduce(args: argparse.Namespace) -> None:
    earlier = any(name.startswith(EARLIER) for name in args.names)
    listed = [*EXPERIMENTS, *earlier_experiments()] if earlier else EXPERIMENTS
    chosen = [
        e for e in listed if any(fnmatchcase(e.name, p) for p in args.names or ["*"])
    ]
    if not chosen:
        raise FewShotError(
            f"No experiment matches {' '.join(args.names)}. See `fsl list`."
        )
    if not args.names and pick_device(args.device).type == "cpu":
        say(
            "Runs at a paper's size take days on a CPU, so they are left out. Name "
            "one to run it."
        )
        chosen = [experiment for experiment in chosen if not experiment.needs_gpu]
    limit = 60 * args.time_limit
    # A fixed share keeps each run with its checkpoints, even if the machines share no
    # disk.
    mine = chosen[args.rank.number :: args.rank.count]
    try:
        failed = reproduce(
            mine,
            args.results,
            args.work,
            limit,
            args.device,
            args.compile,
            say,
            args.graphs,
        )
    except (OutOfTime, FewShotError):
        args.rank.gather([])
        raise
    # torchrun ends all its processes when one fails, so none fails until all have
    # finished.
    if failed := [name for names in args.rank.gather(failed) for name in names]:
        raise FewShotError(
            f"These could not run, for the reasons above: {', '.join(failed)}."
        )


COMMANDS = {
    "list": _list,
    "run": _run,
    "evaluate": evaluate,
    "compare": _compare,
    "reproduce": _reproduce,
    "fit": fit,
    "predict": predict,
}

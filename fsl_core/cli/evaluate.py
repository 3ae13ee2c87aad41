"""The command that tests a finished run."""

import argparse
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from ..data import load, public_name
from ..data.sources import describe_layout
from ..errors import FewShotError, choose
from ..imageset import ImageSet
from ..jobs.evaluator import Evaluator
from ..results import Protocol
from ..runner.records import Record, as_trained, find_record
from ..system.storage import cache_dir
from .output import say


def evaluate(args: argparse.Namespace) -> None:
    record = find_record(args.folder)
    if record.folder and not args.folder.exists():
        say(f"Testing the weights in {record.folder}.")
    given = {name: getattr(args, name) for name in asdict(Protocol())}
    given = {name: value for name, value in given.items() if value is not None}
    # A killed test resumes from the cache. A finished one is forgotten, so that it is a
    # real check.
    command = repr(
        (record.fields, args.rank, args.data, args.split, given, _texts(args.code))
    )
    progress = (
        cache_dir() / f"unfinished-{hashlib.sha256(command.encode()).hexdigest()[:16]}"
    )
    for text in islice(
        _reports(record, args, given, progress), 1 if args.json else None
    ):
        if args.rank.number == 0:
            print(text, flush=True)
    # The same command may be at work in the folder too, so only whole files go.
    with suppress(OSError):
        for file in progress.glob("test-*"):
            file.unlink(missing_ok=True)
        progress.rmdir()


def _texts(files: list[str]) -> list[bytes]:
    return [Path(file).read_bytes() for file in files if Path(file).is_file()]


def _reports(
    record: Record, args: argparse.Namespace, given: dict[str, int], progress: Path
) -> Iterator[str]:
    method = record.load_method(*args.code)
    recipe = record.recipe
    # A run that chose settings on validation classes stays away from its test classes.
    own_data = not args.data or public_name(args.data) == recipe.data
    split = args.split or (recipe.test_split if own_data else "test")
    usual = recipe.targets if recipe.targets and split == "test" else [recipe.data]
    for name in [args.data] if args.data else usual:
        evaluator = Evaluator(method, _images(record, name, split), args.device)
        wanted = [replace(p, **given) for p in recipe.tests_on(evaluator.data)]
        for protocol in _possible(list(dict.fromkeys(wanted)), evaluator.data):
            results = evaluator.variants(protocol, progress, rank=args.rank)
            if args.json:
                yield json.dumps(choose("variant", args.variant, results).to_json())
            else:
                yield "\n".join(map(str, results.values()))


def _possible(protocols: list[Protocol], data: ImageSet) -> list[Protocol]:
    """Leave out the tests of more ways than the data has classes, unless all are."""
    classes = len(data.class_names)
    possible = [protocol for protocol in protocols if protocol.ways <= classes]
    if possible and len(possible) < len(protocols):
        say(f"{data.name} has {classes} classes, so tests of more ways are left out.")
    return possible or protocols


def _images(record: Record, name: str, split: str) -> ImageSet:
    if found := describe_layout(name):
        say(found)
    everything = load(
        name, "unseen" if split == "test" else split, record.recipe.image_size
    )
    data = everything = as_trained(record.recipe, everything)
    if split == "test" or public_name(name) != record.recipe.data:
        data = record.unseen(everything)
    if not data.class_names:
        raise FewShotError(
            f"This run trained or validated on all {len(everything.class_names)} "
            f"classes of {name}, so none can test it. Pass other classes."
        )
    if left_out := len(everything.class_names) - len(data.class_names):
        say(f"Left out {left_out} classes on which this run trained or validated.")
    tested = {result.data_hash: result.data for result in record.results}
    if data.hash not in tested:
        known = ", ".join(f"{name} with hash {value}" for value, name in tested.items())
        say(
            f"These images have hash {data.hash}, which differs from the record's: "
            f"{known}."
        )
    return data

"""ProtoNet beside easyfsl's: the same files, Conv4, and 5-way 5-shot episodes."""

from pathlib import Path

import torch

from fsl_core import load
from fsl_core.data import usual_size
from fsl_core.data.benchmarks import BENCHMARKS
from fsl_core.system.devices import half_precision
from fsl_core.system.storage import data_dir

from .race import Job, race

MIXED = half_precision(torch.device("cpu")) is not None
OURS = {"side": "our_protonet"}
PEER = {"side": "easyfsl_protonet"}
# One of Omniglot's training classes has only 19 different images.
TRAINING = {
    "omniglot": {"steps": 30, "queries": 14},
    "miniimagenet": {"steps": 7, "queries": 15},
}


def linked_split(name: str, split: str, scratch: Path) -> str:
    """Return a folder of links to a split's classes, which both libraries can read."""
    load(name, split)
    benchmark = BENCHMARKS[name]
    folder = scratch / f"{name}-{split}"
    folder.mkdir()
    classes = benchmark.read(data_dir() / benchmark.folder)
    for position, (label, files) in enumerate(classes.items()):
        if benchmark.rule(position, label) == split:
            (folder / str(position)).symlink_to(Path(files[0]).parent.resolve())
    return str(folder)


def compare(name: str, scratch: Path) -> Job:
    size = usual_size(name)
    # A step's time does not depend on the classes, and the test split opens sooner.
    shared = {"size": size, "folder": linked_split(name, "test", scratch)}
    training = shared | TRAINING[name] | {"task": "train"}

    print(f"{name}: easyfsl's training step, by its number of workers")
    tries = race({str(n): PEER | {"workers": n} for n in (0, 1)}, training)
    workers = min(tries, key=lambda n: tries[n]["seconds"])
    peer = PEER | {"workers": int(workers)}

    print(f"{name}: one training step")
    jobs = {
        "fsl_core": OURS | {"mixed": MIXED},
        "easyfsl, all our settings": peer | {"tuned": True, "mixed": MIXED},
    }
    step = race(jobs, training) | {"easyfsl": tries[workers]}

    print(f"{name}: 600 test episodes from files")
    jobs = {
        "fsl_core": OURS | {"task": "test", "cold": True},
        "easyfsl": peer | {"task": "cached_test"},
    }
    test = race(jobs, shared | {"episodes": 600})
    return {"workers": int(workers), "step": step, "test": test}


def measure(scratch: Path) -> Job:
    print("a product of matrices")
    matrix = race({"matrix": OURS}, {"task": "matrix_rate", "mixed": MIXED})
    return matrix | {name: compare(name, scratch) for name in TRAINING}

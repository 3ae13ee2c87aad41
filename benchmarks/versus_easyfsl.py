"""Time fsl_core beside easyfsl on the CPU, each in its own process, taking turns.

Both get the same files, Conv4, and 5-way 5-shot episodes with 15 queries. It needs idle
Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from fsl_core import load
from fsl_core.data import usual_size
from fsl_core.data.benchmarks import BENCHMARKS
from fsl_core.system.devices import describe, half_precision
from fsl_core.system.provenance import commit, versions
from fsl_core.system.storage import data_dir, results_dir

CPU = torch.device("cpu")
MIXED = half_precision(CPU) is not None
PARTS = ("omniglot", "miniimagenet", "scaling")
Job = dict[str, Any]


def measure(job: Job) -> Job:
    script = Path(__file__).parent / "sides" / f"{job['side']}.py"
    with tempfile.TemporaryDirectory() as empty:
        cache = {"FSL_CACHE_DIR": empty} if job.get("cold") else {}
        environment = os.environ | {"TQDM_DISABLE": "1"} | cache
        done = subprocess.run(
            [sys.executable, script, json.dumps(job)],
            env=environment,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def race(jobs: dict[str, Job], shared: Job, rounds: int) -> dict[str, Job]:
    """Run the jobs in turn, `rounds` times over, and keep each one's fastest."""
    laps = [
        {name: measure(shared | job) for name, job in jobs.items()}
        for _ in range(rounds)
    ]
    best = {
        name: min((lap[name] for lap in laps), key=lambda m: m["seconds"])
        for name in jobs
    }
    print(
        *(f"  {name}: {found['seconds']:.4g} s" for name, found in best.items()),
        sep="\n",
    )
    return best


def linked_split(name: str, split: str, scratch: Path) -> str:
    """Return a folder of links to one split's class folders, which both libraries can
    read.
    """
    load(name, split)
    benchmark, folder = BENCHMARKS[name], scratch / f"{name}-{split}"
    if folder.exists():
        return str(folder)
    folder.mkdir()
    for position, (label, files) in enumerate(
        benchmark.read(data_dir() / benchmark.folder).items()
    ):
        if benchmark.rule(position, label) == split:
            (folder / str(position)).symlink_to(Path(files[0]).parent.resolve())
    return str(folder)


def compare(name: str, size: int, scratch: Path, rounds: int, sampled: int) -> Job:
    training, testing = (
        {"size": size, "folder": linked_split(name, s, scratch)}
        for s in ("train", "test")
    )
    # One of Omniglot's training classes has only 19 different images.
    training |= (
        {"steps": 30, "queries": 14}
        if name == "omniglot"
        else {"steps": 8, "queries": 15}
    )
    training["task"] = "train"
    ours = {"side": "ours"}
    print(f"{name}: choosing easyfsl's workers")
    tries = race(
        {str(n): {"side": "peer", "workers": n} for n in (0, 1, 2)}, training, 1
    )
    peer = {
        "side": "peer",
        "workers": int(min(tries, key=lambda n: tries[n]["seconds"])),
    }
    tuned = peer | {"allocator": True, "tuned": True}

    print(f"{name}: one training step")
    jobs = {"fsl_core": ours | {"mixed": MIXED}, "easyfsl": peer}
    jobs |= {"fsl_core, float32": ours | {"mixed": False}} if MIXED else {}
    jobs |= {"easyfsl, our allocator": peer | {"allocator": True}}
    jobs |= {"easyfsl, all our settings": tuned | {"mixed": MIXED}}
    found = {"workers": peer["workers"], "step": race(jobs, training, rounds)}

    print(f"{name}: 600 test episodes from files (easyfsl's usual path on {sampled})")
    usual = {"side": "peer", "task": "usual_test", "episodes": sampled}
    jobs = {
        "fsl_core": ours | {"task": "test", "cold": True},
        **{f"usual {n}": usual | {"workers": n} for n in (0, 1, 2)},
        "easyfsl, cached features": peer | {"task": "cached_test", "batch": 16},
    }
    test = race(jobs, testing | {"episodes": 600}, 1)
    # Its usual path reads and embeds every episode afresh, so its time is proportional.
    fastest = min(test.pop(f"usual {n}")["seconds"] for n in (0, 1, 2))
    found["test"] = test | {
        "easyfsl": {"seconds": fastest * 600 / sampled, "sampled": sampled}
    }

    print(f"{name}: 10,000 episodes on cached features")
    cached = testing | {"task": "features_only", "episodes": 10_000}
    found["features"] = race({"fsl_core": ours, "easyfsl": peer}, cached, rounds)
    return found


def scaling(folder: str, rounds: int) -> Job:
    print("miniimagenet: opening, and ten times the work")
    jobs = {"open": {"task": "open_splits", "data": "miniimagenet"}}
    jobs |= {
        f"{n} episodes": {"task": "features_only", "episodes": n}
        for n in (2000, 20_000)
    }
    jobs |= {f"{n} images": {"task": "embed", "images": n} for n in (600, 6000)}
    # The small cases are averaged over as long a time as the large, or a quiet moment
    # favours them.
    for small in ("2000 episodes", "600 images"):
        jobs[small]["repeats"] = 10
    return race(jobs, {"side": "ours", "size": 84, "folder": folder}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=2, help="turns at the training step"
    )
    parser.add_argument(
        "--sampled", type=int, default=20, help="episodes on easyfsl's usual path"
    )
    parser.add_argument("--out", type=Path, default=results_dir() / "speed-cpu.json")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, help="measure just these parts again"
    )
    args = parser.parse_args()
    machine = {"device": describe(CPU)}
    machine["versions"] = versions() | {"easyfsl": metadata.version("easyfsl")}
    if args.only:
        report = json.loads(args.out.read_bytes())
        if machine != {key: report[key] for key in machine}:
            raise SystemExit(
                f"{args.out} is from another machine, so measure every part."
            )
        report.setdefault("later_commits", {}).update(
            dict.fromkeys(args.only, commit())
        )
    else:
        types = {"float32": {"mixed": False}} | (
            {"bfloat16": {"mixed": True}} if MIXED else {}
        )
        print("A product of matrices")
        matrix = race(types, {"side": "ours", "task": "matrix_rate"}, 1)
        report = machine | {"commit": commit(), "matrix": matrix}
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.only or PARTS:
            if part == "scaling":
                folder = linked_split("miniimagenet", "test", Path(scratch))
                report["miniimagenet"]["scaling"] = scaling(folder, args.rounds)
            else:
                found = compare(
                    part, usual_size(part), Path(scratch), args.rounds, args.sampled
                )
                report[part] = report.get(part, {}) | found
    args.out.write_text(json.dumps(report, indent=1) + "\n")
    for name in ("omniglot", "miniimagenet"):
        for task in ("step", "test", "features"):
            times = {
                side: found["seconds"] for side, found in report[name][task].items()
            }
            for side in (side for side in times if side.startswith("easyfsl")):
                print(
                    f"{name}, {task}: {times[side] / times['fsl_core']:.1f} times as "
                    f"fast as {side}"
                )


if __name__ == "__main__":
    main()

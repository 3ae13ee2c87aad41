"""Time fsl_core beside its peers on the CPU, and print each ratio beside its aim.

It needs an idle Linux machine, Omniglot, miniImageNet, CIFAR-100, and a folder of
photos in class folders.
"""

import argparse
import json
import tempfile
from importlib import metadata
from pathlib import Path

import torch
from parts import accuracy, methods, photos, protonet, suite, tuning

from fsl_core.book.speed_records import method_limits, method_ratios, speed_ratios
from fsl_core.system.devices import describe
from fsl_core.system.provenance import commit, versions
from fsl_core.system.storage import results_dir

PARTS = {
    "methods": methods.measure,
    "protonet": protonet.measure,
    "photos": photos.measure,
    "tuning": tuning.measure,
    "accuracy": accuracy.measure,
    "suite": suite.measure,
}
PEERS = ("easyfsl", "higher", "e2cnn", "timm")


def show(rows: list[dict[str, str]]) -> None:
    print()
    for heading in rows[:1]:
        print(*heading, sep=" | ")
    for row in rows:
        print(*row.values(), sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=results_dir() / "speed-cpu.json")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, help="measure just these parts again"
    )
    args = parser.parse_args()
    machine = {
        "device": describe(torch.device("cpu")),
        "versions": versions() | {name: metadata.version(name) for name in PEERS},
    }
    report = dict(machine)
    if args.only and args.out.exists():
        report = json.loads(args.out.read_bytes())
        if machine != {key: report[key] for key in machine}:
            raise SystemExit(f"{args.out} is from another machine. Measure every part.")
    for name in args.only or PARTS:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            report[name] = {"commit": commit()} | PARTS[name](Path(scratch))
        print(json.dumps(report[name]), flush=True)
    args.out.write_text(json.dumps(report, indent=1) + "\n")
    print(f"On {report['device']}:")
    show(speed_ratios(report))
    if "methods" in report:
        show(method_ratios(report))
        show(method_limits(report))


if __name__ == "__main__":
    main()

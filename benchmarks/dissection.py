"""Ask, on validation classes, where each paper's difference from its control comes
from.

Each trained method is tested whole and with its idea switched off, beside its control.
The runs are those that `fsl reproduce --results mine 'v0.1/*-cifar-fs'` leaves in its
work folder.

Usage: python benchmarks/dissection.py WORK
"""

import copy
import json
import sys
from pathlib import Path

from fsl_core import Evaluator, Method, Protocol, load, read_record
from fsl_core.system.devices import describe, keep_freed_memory, pick_device
from fsl_core.system.provenance import commit, versions
from fsl_core.system.storage import results_dir

CONTROLS = {
    "fan": "fan-control",
    "wpnet": "protonet",
    "mcp": "mcp-control",
    "mmbogec": "mmbogec-control",
}


def switched_off(name: str, method: Method) -> Method:
    method = copy.deepcopy(method)
    if name == "fan":
        method.bias_path = None
    elif name == "wpnet":
        method.weighting = []
    else:
        for student in method.students.values():
            student.gate.data.zero_()
    return method


def main() -> None:
    keep_freed_memory()
    report = {
        "device": describe(pick_device()),
        "versions": versions(),
        "commit": commit(),
    }
    for name, control in CONTROLS.items():
        records = [
            read_record(Path(sys.argv[1], f"v0.1/{n}-cifar-fs"))
            for n in (name, control)
        ]
        whole, plain = (record.load_method() for record in records)
        methods = {"whole": whole, "control": plain}
        # Equivariance is in the weights' layout, and cannot be switched off afterwards.
        methods |= {} if name == "mmbogec" else {"off": switched_off(name, whole)}
        report[name] = {
            "weights_sha256": [record["weights_sha256"] for record in records]
        }
        for part, method in methods.items():
            evaluator = Evaluator(method, load("cifar-fs", "val"))
            results = [evaluator(Protocol(shots=shots)) for shots in (1, 5)]
            report[name][part] = [result.to_json() for result in results]
            print(name, part, *(result.estimate for result in results), flush=True)
    (results_dir() / "v0.1/dissection.json").write_text(
        json.dumps(report, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()

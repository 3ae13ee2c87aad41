"""List the fingerprints of benchmarks' training and validation images, for weights that
do not.
"""

import sys

from fsl_core import load
from fsl_core.runner import seen
from fsl_core.runner.records import SEEN
from fsl_core.system.storage import results_dir


def main() -> None:
    (results_dir() / SEEN).mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        known = seen.fingerprints(load(name, "train"), load(name, "val"))
        (results_dir() / SEEN / f"{name}.txt").write_text(seen.to_text(known) + "\n")


if __name__ == "__main__":
    main()

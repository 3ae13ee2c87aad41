"""Fail unless a short run of the default recipe learns from real photographs.

It needs CIFAR-100 in FSL_DATA_DIR, and takes about a minute. Flags go on to the recipe.
"""

import sys

from fsl_core import make_recipe, run
from fsl_core.cli.arguments import overrides
from fsl_core.system.devices import keep_freed_memory

# On validation classes at 5 shots. The same run with its rates at zero falls far short
# of this.
FLOOR = 0.58


def main() -> None:
    keep_freed_memory()
    short = {"steps": 300, "validations": 1, "test_split": "val", "test_episodes": 600}
    recipe = make_recipe("protonet", "cifar-fs", **short | overrides(sys.argv[1:]))
    result = run(recipe).record.result(shots=5)
    print(result)
    if result.accuracy < FLOOR:
        sys.exit(f"That is below {FLOOR:.0%}, so training is not working as it should.")


if __name__ == "__main__":
    main()

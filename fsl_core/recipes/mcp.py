"""MCP's settings at each scale, which DN4 shares.

`fast` gives what it changes in the settings of `quick` and `standard`, which are in
scales.py. `paper` gives its paper's training, as the chapter explains.
"""

from .scales import Settings
from .shared import AUGMENTATION, ONE_SPLIT, protocol


def fast(data: str, scale: str) -> Settings:
    # Matching costs the square of the number of descriptors, so a third pool saves 94%
    # of it.
    return ONE_SPLIT | {"pools": 3}


def paper(data: str, shots: int) -> Settings:
    """The defaults of ADM's code, whose length and optimiser are MCP's."""
    tasks = 4
    epoch = 10_000 // tasks
    return protocol(data, shots, 50 * epoch) | {
        "tasks": tasks,
        "adam_beta1": 0.5,
        "adam_beta2": 0.9,
        "schedule": "halving",
        "halve_every": 10 * epoch,
        "freeze_norm_after": epoch,
        "augment": AUGMENTATION,
        "neighbours": 1,
        "scaling": "batch_norm",
        "validations": 50,
        "test_episodes": 3000,
    }

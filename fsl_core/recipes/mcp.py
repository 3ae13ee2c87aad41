"""MCP's settings at each scale.

At `quick` and `standard`, all methods share the length and optimiser in scales.py, so
that comparisons are fair, and change only what is here.
`fsl list mcp --scale SCALE` prints them all.
"""

from .scales import Settings
from .shared import AUGMENTATION, ONE_SPLIT, is_small, protocol


def quick_or_standard(data: str, scale: str) -> Settings:
    # Matching costs the square of the number of descriptors, so we pool more often
    # than the paper's likely twice, down to a map of 4 x 4 or 5 x 5.
    if is_small(data, scale):
        return ONE_SPLIT | {"pools": 3}
    # With few neighbours, five supports are little better than the best one of them,
    # and with many, one support's parts are blurred. So their number follows the shots.
    matching = {"pools": 4, "neighbours": 4, "per_shot": True, "cosine_scale": 40}
    return matching | {"splits": 3, "one_shot_splits": 0}


def paper(data: str, shots: int) -> Settings:
    """The defaults of ADM's code, whose length and optimiser are MCP's."""
    tasks = 4
    epoch = 10_000 // tasks
    return protocol(data, shots) | {
        "steps": 50 * epoch,
        "optimizer": "adam",
        "lr": 1e-3,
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

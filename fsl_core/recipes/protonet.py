"""ProtoNet's settings at each scale.

At `quick` and `standard`, all methods share the length and optimiser in scales.py, so
that comparisons are fair, and change only what is here.
`fsl list protonet --scale SCALE` prints them all.
"""

from .scales import CHARACTERS, Settings
from .shared import protocol, scaled_distances


def quick_or_standard(data: str, scale: str) -> Settings:
    return scaled_distances(data, scale)


def paper(data: str, shots: int) -> Settings:
    # The paper gives no length. In 20,000 episodes its learning rate falls a
    # thousandfold.
    settings = protocol(data, shots) | {
        "steps": 20_000,
        "optimizer": "adam",
        "lr": 1e-3,
        "schedule": "halving",
    }
    if data in CHARACTERS:
        return settings | {"ways": 60, "queries": 5, "test_ways": (5, 20)}
    return settings | {"ways": 30 if shots == 1 else 20}

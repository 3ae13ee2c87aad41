"""ProtoNet's settings at each scale.

`fast` gives what it changes in the settings of `quick` and `standard`, which are in
scales.py. `paper` gives its paper's training, as the chapter explains.
"""

from .scales import CHARACTERS, Settings
from .shared import protocol, temperature


def fast(data: str, scale: str) -> Settings:
    return temperature(data, scale)


def paper(data: str, shots: int) -> Settings:
    # The paper gives no length. In 20,000 episodes its learning rate falls a
    # thousandfold.
    settings = protocol(data, shots, 20_000) | {"schedule": "halving"}
    if data in CHARACTERS:
        return settings | {"ways": 60, "queries": 5, "test_ways": (5, 20)}
    return settings | {"ways": 30 if shots == 1 else 20}

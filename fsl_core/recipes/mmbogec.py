"""MMBOGEC's settings at each scale.

`fast` gives what it changes in the settings of `quick` and `standard`, which are in
scales.py. `paper` gives its paper's training, as the chapter explains.
"""

from .scales import Settings
from .shared import protocol, shared_steps, temperature


def fast(data: str, scale: str) -> Settings:
    if scale == "quick":
        return {"width": 8} | temperature(data, scale)
    settings = {"width": 16} | temperature(data, scale, channels=128)
    if data != "cifar-fs":
        # A step costs four of ProtoNet's.
        settings["steps"] = shared_steps(data, scale) // 2
    return settings


def paper(data: str, shots: int) -> Settings:
    stopping = {"validations": 40, "select_by": "loss", "patience": 4}
    return protocol(data, shots, 40_000) | stopping | {"width": 64, "plain_width": 64}

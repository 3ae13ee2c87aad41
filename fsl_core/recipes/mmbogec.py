"""MMBOGEC's settings at each scale.

At `quick` and `standard`, all methods share the length and optimiser in scales.py, so
that comparisons are fair, and change only what is here.
`fsl list mmbogec --scale SCALE` prints them all.
"""

from .scales import Settings
from .shared import protocol, scaled_distances, shared_steps


def quick_or_standard(data: str, scale: str) -> Settings:
    if scale == "quick":
        return {"width": 8} | scaled_distances(data, scale)
    settings = {"width": 16} | scaled_distances(data, scale, channels=128)
    if data != "cifar-fs":
        # A step costs four of ProtoNet's.
        settings["steps"] = shared_steps(data, scale) // 2
    return settings


def paper(data: str, shots: int) -> Settings:
    stopping = {"validations": 40, "select_by": "loss", "patience": 4}
    return (
        protocol(data, shots)
        | {"steps": 40_000, "optimizer": "adam", "lr": 1e-3}
        | stopping
        | {"width": 64, "plain_width": 64}
    )

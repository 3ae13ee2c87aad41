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
    # The paper's 64 kernels in every block would cost 57 times ProtoNet's work. The
    # late blocks have small maps, so widths of 8, 16, 32 and 64 cost only five times.
    # On CIFAR-FS's validation classes they were 2 points ahead of 16 throughout.
    widths = {"width": 8, "plain_width": 8, "growth": 2}
    length = {"steps": shared_steps(data, scale) // 2}
    return widths | length | scaled_distances(data, scale, channels=8 * 64)


def paper(data: str, shots: int) -> Settings:
    stopping = {"validations": 40, "select_by": "loss", "patience": 4}
    return (
        protocol(data, shots)
        | {"steps": 40_000, "optimizer": "adam", "lr": 1e-3}
        | stopping
        | {"width": 64, "plain_width": 64}
    )

"""WPNet's settings at each scale.

At `quick` and `standard`, all methods share the length and optimiser in scales.py, so
that comparisons are fair, and change only what is here.
`fsl list wpnet --scale SCALE` prints them all.
"""

from .scales import Settings
from .shared import pretraining, protocol, scaled_distances

# The paper gives neither value. We add the hinge, without which its term has no bound.
TRIPLET: Settings = {"triplet_weight": 0.1, "margin": 10.0, "hinge": True}


def quick_or_standard(data: str, scale: str) -> Settings:
    """ProtoNet's Conv4 and training, so that ProtoNet is its control."""
    return TRIPLET | scaled_distances(data, scale)


def paper(data: str, shots: int) -> Settings:
    own = {
        # The paper names no backbone. Its ProtoNet's accuracy fits a pre-trained one.
        "backbone": "resnet12",
        "steps": 20_000,
        "ways": 5,
        "optimizer": "adam",
        "lr": 1e-3,
    }
    return protocol(data, shots) | pretraining(data) | TRIPLET | own

"""WPNet's settings at each scale.

`fast` gives what it changes in the settings of `quick` and `standard`, which are in
scales.py. `paper` gives its paper's training, as the chapter explains.
"""

from .scales import Settings
from .shared import pretraining, protocol, temperature


def fast(data: str, scale: str) -> Settings:
    return temperature(data, scale)


def paper(data: str, shots: int) -> Settings:
    # The ProtoNet that its margins imply is the usual pre-trained ResNet-12.
    return protocol(data, shots, 20_000) | {"backbone": "resnet12"} | pretraining(data)

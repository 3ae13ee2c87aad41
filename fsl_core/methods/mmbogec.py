"""MMBOGEC (Wu and Li 2022): a prototypical network on group-equivariant convolutions.

Computer Engineering 48(2), 72-78, doi:10.19678/j.issn.1000-3428.0060046.
"""

from torch import Tensor

from ..backbones import group_conv4
from ..equivariant import GROUPS
from ..errors import FewShotError, choose
from .protonet import ProtoNet


class MMBOGEC(ProtoNet):
    """ProtoNet whose features turn and mirror with the image."""

    replayable = True

    def __init__(
        self,
        group: str = "p4m",
        width: int = 64,
        layers: tuple[int, ...] = (1, 2, 3, 4),
        plain_width: int = 64,
        invariant: bool = False,
        distance: str = "squared_euclidean",
        temperature: float = 1.0,
        growth: int = 1,
    ) -> None:
        planes = choose("group", group, GROUPS)
        if not set(layers) <= {1, 2, 3, 4} or (invariant and len(set(layers)) < 4):
            raise FewShotError(
                "layers are numbered 1 to 4, and invariance needs all four; got "
                f"{layers}."
            )
        backbone = group_conv4(planes, width, layers, plain_width, growth=growth)
        super().__init__(backbone, distance, temperature)
        self.planes = planes
        self.invariant = invariant

    def embed(self, images: Tensor) -> Tensor:
        maps = self.backbone(images)
        if self.invariant:
            return maps.unflatten(1, (self.planes, -1)).mean((1, 3, 4))
        return maps.flatten(1)

"""MMBOGEC (Wu and Li 2022): a prototypical network on group-equivariant convolutions."""

from collections.abc import Collection

from torch import Tensor, nn

from ..backbones import Backbone, conv
from ..equivariant import GROUPS, ExactPool, GroupBatchNorm, GroupConv
from ..errors import FewShotError, choose
from ..folding import FoldedBlock
from .protonet import ProtoNet


def group_conv4(
    planes: int, width: int, layers: Collection[int], plain_width: int, pools: int = 4
) -> Backbone:
    """Return four blocks, of which those numbered in `layers` (from 1) are equivariant.

    A plain block reads the planes before it as ordinary channels, and a group block after a
    plain one lifts again.
    """
    blocks, channels, input_planes = [], 3, 1
    for number in (1, 2, 3, 4):
        front: list[nn.Module]
        if number in layers:
            front = [GroupConv(channels, width, planes, input_planes), GroupBatchNorm(width)]
            channels, input_planes = width, planes
        else:
            front = [conv(channels * input_planes, plain_width), nn.BatchNorm2d(plain_width)]
            channels, input_planes = plain_width, 1
        pool = ExactPool() if number <= pools else nn.Identity()
        blocks.append(FoldedBlock(*front, pool, nn.ReLU()))
    return Backbone(*blocks)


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
    ) -> None:
        planes = choose("group", group, GROUPS)
        if not set(layers) <= {1, 2, 3, 4} or (invariant and len(set(layers)) < 4):
            raise FewShotError(
                f"layers are numbered 1 to 4, and invariance needs all four; got {layers}."
            )
        super().__init__(group_conv4(planes, width, layers, plain_width), distance, temperature)
        self.planes, self.invariant = planes, invariant

    def embed(self, images: Tensor) -> Tensor:
        maps = self.backbone(images)
        if self.invariant:
            return maps.unflatten(1, (self.planes, -1)).mean((1, 3, 4))
        return maps.flatten(1)

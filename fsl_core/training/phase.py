"""What may change during a stage: the images' size, and which layers still learn."""

from dataclasses import dataclass

from torch import nn

from ..backbones import batch_norms
from ..errors import FewShotError
from ..methods import Method


@dataclass(frozen=True)
class Phase:
    """How the network is run during some of a stage's steps."""

    image_size: int
    frozen_blocks: int
    frozen_norm: bool

    def freeze(self, method: Method) -> None:
        """Stop the frozen parts of a method from changing."""
        for block in first_blocks(method, self.frozen_blocks):
            block.eval().requires_grad_(False)
        if self.frozen_norm:
            for norm in batch_norms(method):
                norm.eval()


def first_blocks(method: Method, count: int) -> list[nn.Module]:
    """Return the first `count` layers with parameters in a method's backbone."""
    if count == 0:
        return []
    backbone = method.feature_extractor()
    layers = list(backbone) if isinstance(backbone, nn.Sequential) else []
    blocks = [layer for layer in layers if list(layer.parameters())]
    if count >= len(blocks):
        raise FewShotError(
            f"This backbone is not a sequence of more than {count} blocks, so "
            f"freezing {count} would leave nothing to train. Pass --freeze-blocks "
            "none."
        )
    return blocks[:count]

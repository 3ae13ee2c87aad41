"""Networks that turn images (N, 3, H, W) into feature maps (N, C, h, w)."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .equivariant import ExactPool, GroupBatchNorm, GroupConv
from .errors import FewShotError, choose
from .folding import FoldedBlock


class Backbone(nn.Sequential):
    """Layers that run channels-last, may train in half precision, and return float32.

    The training loop sets `training_dtype`. Half precision ends at this class's
    output, so prototypes, distances and losses are computed in float32.
    """

    training_dtype: torch.dtype | None = None

    def forward(self, images: Tensor) -> Tensor:
        # With channels innermost, convolution and pooling vectorise without reordering
        # memory.
        images = images.contiguous(memory_format=torch.channels_last)
        if not (self.training and self.training_dtype):
            return super().forward(images)
        with torch.autocast(
            images.device.type, self.training_dtype, cache_enabled=False
        ):
            return super().forward(images).float()


def conv(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = False
) -> nn.Conv2d:
    """Return a padded convolution.

    It has no bias by default: batch norm would subtract it.
    """
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)
    layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return layer


def conv_block(
    inputs: int, outputs: int, pool: bool = True, leak: float = 0.0
) -> nn.Sequential:
    """Return convolution, batch norm, 2 x 2 max pool and ReLU."""
    return FoldedBlock(
        conv(inputs, outputs),
        nn.BatchNorm2d(outputs),
        # ReLU and max commute, so pooling first gives the same result with a quarter of
        # the ReLUs.
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.LeakyReLU(leak) if leak else nn.ReLU(),
    )


def conv4(width: int = 64, pools: int = 4, leak: float = 0.0) -> Backbone:
    """Return Vinyals et al.'s Conv4. The first `pools` blocks halve the map."""
    return Backbone(
        *(conv_block(width if i else 3, width, i < pools, leak) for i in range(4))
    )


class Residual(nn.Module):
    """`depth` 3 x 3 convolutions, added to their input before the last activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        stride: int = 1,
        depth: int = 2,
        leak: float = 0.0,
    ) -> None:
        super().__init__()
        self.activation = nn.LeakyReLU(leak) if leak else nn.ReLU()
        self.branch = nn.Sequential(
            conv(inputs, outputs, stride=stride), nn.BatchNorm2d(outputs)
        )
        for _ in range(depth - 1):
            self.branch.extend(
                [self.activation, conv(outputs, outputs), nn.BatchNorm2d(outputs)]
            )
        self.shortcut = nn.Sequential()
        if stride > 1 or inputs != outputs:
            self.shortcut.extend(
                [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
            )

    def forward(self, maps: Tensor) -> Tensor:
        return self.activation(self.branch(maps) + self.shortcut(maps))


def residual_stages(widths: Sequence[int], blocks: int) -> list[nn.Module]:
    """Return ResNet's body: `blocks` blocks a width, halving the map at each."""
    return [
        Residual(
            width if block else previous, width, stride=2 if stage and not block else 1
        )
        for stage, (previous, width) in enumerate(pairwise([widths[0], *widths]))
        for block in range(blocks)
    ]


def resnet(blocks: int, small_images: bool = False) -> Backbone:
    """Return He et al.'s network with 1 (ResNet-10) or 2 (ResNet-18) blocks a stage.

    Its last map has 1/32 of the image's side. For `small_images` the stem has no pool,
    so 1/16.
    """
    pool = nn.Identity() if small_images else nn.MaxPool2d(3, 2, 1)
    stem = FoldedBlock(conv(3, 64, 7, 2), nn.BatchNorm2d(64), pool, nn.ReLU())
    return Backbone(
        stem, *residual_stages((64, 128, 256, 512), blocks), nn.AdaptiveAvgPool2d(1)
    )


def resnet12() -> Backbone:
    """Return the usual ResNet-12: four pooled blocks of three convolutions."""
    stages = [
        nn.Sequential(Residual(inputs, outputs, depth=3, leak=0.1), nn.MaxPool2d(2))
        for inputs, outputs in pairwise((3, 64, 160, 320, 640))
    ]
    return Backbone(*stages, nn.AdaptiveAvgPool2d(1))


def feature_path(image_size: int, width: int, stem_stride: int) -> Backbone:
    """Return FAN's f: a narrow ResNet-18, a 4 x 4 average pool and a linear layer."""
    stem = nn.Sequential(conv(3, 16, 7, stem_stride), nn.BatchNorm2d(16), nn.ReLU())
    path = Backbone(stem, *residual_stages((16, 32, 64, 256), blocks=2))
    side = output_shape(path, image_size)[-1]
    path.extend([nn.AvgPool2d(min(4, side), stride=1), nn.Flatten()])
    return Backbone(*path, nn.Linear(output_shape(path, image_size).numel(), width))


def bias_path(signed: bool) -> Backbone:
    """Return FAN's b: four plain blocks. If `signed`, the last has no ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, 16, 16, 16, 64)):
        layers += [conv(inputs, outputs, bias=True), nn.MaxPool2d(2), nn.ReLU()]
    return Backbone(*(layers[:-1] if signed else layers), nn.Flatten())


def descriptor_backbone(pools: int) -> Backbone:
    """Return DN4's and MCP's Conv4: leaky ReLUs, fewer pools, normal weights."""
    backbone = conv4(pools=pools, leak=0.2)
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.normal_(module.weight, std=0.02)
    return backbone


def group_conv4(
    planes: int,
    width: int,
    layers: Collection[int],
    plain_width: int,
    pools: int = 4,
    growth: int = 1,
) -> Backbone:
    """Return MMBOGEC's four blocks, each `growth` times as wide as the one before.

    Those numbered in `layers` (from 1) are equivariant. A plain block reads the planes
    before it as ordinary channels, and a group block after a plain one lifts again.
    """
    blocks = []
    channels = 3
    input_planes = 1
    for number in (1, 2, 3, 4):
        front: list[nn.Module]
        outputs = (width if number in layers else plain_width) * growth ** (number - 1)
        if number in layers:
            front = [
                GroupConv(channels, outputs, planes, input_planes),
                GroupBatchNorm(outputs),
            ]
            input_planes = planes
        else:
            front = [conv(channels * input_planes, outputs), nn.BatchNorm2d(outputs)]
            input_planes = 1
        channels = outputs
        pool = ExactPool() if number <= pools else nn.Identity()
        blocks.append(FoldedBlock(*front, pool, nn.ReLU()))
    return Backbone(*blocks)


class TimmNetwork(nn.Module):
    """An untrained timm architecture without its classifier. It gives (N, D)."""

    def __init__(self, name: str) -> None:
        super().__init__()
        import timm  # It takes seconds to load.

        # Any other name could be an address, and building a backbone downloads nothing.
        if name not in timm.list_models():
            raise FewShotError(
                f"timm has no architecture {name!r}. See timm.list_models()."
            )
        self.network = timm.create_model(name, num_classes=0)
        config: Any = self.network.pretrained_cfg
        self.fixed_size = (
            config["input_size"][1:] if config.get("fixed_input_size") else None
        )

    def forward(self, images: Tensor) -> Tensor:
        if self.fixed_size:
            images = F.interpolate(
                images, self.fixed_size, mode="bilinear", antialias=True
            )
        return self.network(images)


BACKBONES: dict[str, Callable[[], Backbone]] = {
    "conv4": conv4,
    "resnet10": lambda: resnet(1),
    "resnet10-small": lambda: resnet(1, small_images=True),
    "resnet12": resnet12,
    "resnet18": lambda: resnet(2),
}


def make_backbone(backbone: str | nn.Module) -> nn.Module:
    """Return a new backbone by name or "timm/<name>", or the given module itself."""
    if not isinstance(backbone, str):
        return backbone
    if backbone.startswith("timm/"):
        return Backbone(TimmNetwork(backbone.removeprefix("timm/")))
    return choose("backbone", backbone, BACKBONES)()


def batch_norms(network: nn.Module) -> list[nn.BatchNorm1d | nn.BatchNorm2d]:
    """Return all the batch norm layers of a network."""
    return [
        m for m in network.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)
    ]


def output_shape(network: nn.Module, image_size: int) -> torch.Size:
    """Return the shape of what `network` makes of one image."""
    was_training = network.training
    weight = next(network.parameters(), torch.zeros(()))
    image = weight.new_zeros(1, 3, image_size, image_size)
    with torch.no_grad():
        shape = network.eval()(image).shape[1:]
    network.train(was_training)
    return shape

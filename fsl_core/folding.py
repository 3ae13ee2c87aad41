"""A block that folds its batch norm into its convolution, for less work.

Batch norm scales and shifts each channel, and the convolution before it can do that for
free, if the channel's mean and variance are known beforehand. In evaluation they are
stored. In training, a filter w gives the mean w.m and the variance w.Cw, where m and C
are the mean and covariance of the input's patches. For the first layer C is only 27 x
27, while the map is the largest of all.
"""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .equivariant import ExactPool, GroupBatchNorm, GroupConv


def patch_moments(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and covariance of zero-padded 3 x 3 patches, in filter order."""
    # Subtracting a constant changes no covariance, and keeps the sums from cancelling.
    level = images.mean()
    padded = (F.pad(images, (1, 1, 1, 1)) - level).contiguous()
    total = images.new_zeros(())
    products = images.new_zeros(())
    # Patches take nine times the memory of images, so a CPU forms few enough to stay in
    # cache.
    at_once = len(images) if images.is_cuda else max(1, 2**13 // images.shape[-1] ** 2)
    for part in padded.split(at_once):
        patches = part.unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 1, 4, 5, 2, 3)
        rows = patches.flatten(1, 3).flatten(2)
        total = total + rows.sum((0, 2))
        products = products + (rows @ rows.mT).sum(0)
    count = images[:, 0].numel()
    mean = total / count
    return mean + level, products / count - mean.outer(mean)


def _can_fold(convolution: Any, norm: Any, *rest: nn.Module) -> bool:
    """Return whether a block's layers are those that the folding was derived for."""
    if type(norm) not in (nn.BatchNorm2d, GroupBatchNorm):
        return False
    if not (norm.affine and norm.track_running_stats and norm.momentum):
        return False
    # A block may run a few images at a time, which would upset a second norm.
    if any(list(layer.buffers()) for layer in rest):
        return False
    if type(convolution) is GroupConv:
        return type(norm) is GroupBatchNorm
    if type(convolution) is not nn.Conv2d or convolution.bias is not None:
        return False
    size = convolution.weight.shape[-1]
    return (
        convolution.kernel_size == (size, size)
        and convolution.padding == (size // 2, size // 2)
        and convolution.padding_mode == "zeros"
        and convolution.dilation == (1, 1)
        and convolution.groups == 1
    )


def _is_two_by_two_pool(layer: Any, maps: Tensor) -> bool:
    if type(layer) is ExactPool:
        return maps.shape[-1] % 2 == 0
    if type(layer) is not nn.MaxPool2d or layer.ceil_mode or layer.return_indices:
        return False
    window = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    return window == (2, 2, 0, 1)


def _run(layer: nn.Module, maps: Tensor) -> Tensor:
    """Return `layer(maps)`.

    On a CPU, torch's pool always notes where each maximum was, which takes over half of
    its time and only a gradient needs.
    """
    height, width = maps.shape[-2:]
    plain = maps.requires_grad or not maps.is_cpu or min(height, width) < 2
    if plain or not _is_two_by_two_pool(layer, maps):
        return layer(maps)
    rows = torch.maximum(maps[..., : height - 1 : 2, :], maps[..., 1::2, :])
    return torch.maximum(rows[..., : width - 1 : 2], rows[..., 1::2])


class FoldedBlock(nn.Sequential):
    """Runs like a `Sequential`, and faster if it begins with convolution and norm."""

    def forward(self, maps: Tensor) -> Tensor:
        layers = cast(list[Any], list(self))
        if len(layers) < 2 or not _can_fold(*layers):
            return super().forward(maps)
        convolution, norm, *rest = layers
        size = convolution.weight.shape[-1]
        stride = getattr(convolution, "stride", 1)
        small_patches = maps.shape[1] <= 3 and size == 3 and stride in (1, (1, 1))
        if norm.training and not small_patches:
            return super().forward(maps)
        with torch.autocast(maps.device.type, enabled=False):
            # A group convolution's planes share the norm of their channel.
            bank = (
                convolution.filters()
                if isinstance(convolution, GroupConv)
                else convolution.weight
            )
            filters = bank.unflatten(0, (-1, norm.num_features))
            mean = norm.running_mean
            variance = norm.running_var
            if norm.training:
                mean, variance = self._batch_moments(filters.flatten(2), maps, norm)
            gain = norm.weight * (variance + norm.eps).rsqrt()
            bank = (filters * gain[:, None, None, None]).flatten(0, 1)
            shift = (norm.bias - mean * gain).repeat(len(filters))

        def finish(maps: Tensor) -> Tensor:
            maps = F.conv2d(maps, bank, shift, stride, padding=size // 2)
            for layer in rest:
                maps = _run(layer, maps)
            return maps

        # A CPU pools a few images at a time, while they are still in its cache. At 84
        # pixels that saved half of a frozen block's time, and a fifth otherwise.
        at_once = max(1, 2**15 // maps.shape[-1] ** 2)
        if maps.is_cpu and len(maps) > at_once and not torch.compiler.is_compiling():
            return torch.cat([finish(part) for part in maps.split(at_once)])
        return finish(maps)

    @staticmethod
    def _batch_moments(
        filters: Tensor, images: Tensor, norm: nn.BatchNorm2d
    ) -> tuple[Tensor, Tensor]:
        patch_mean, covariance = patch_moments(images)
        by_plane = filters @ patch_mean
        mean = by_plane.mean(0)
        variance = (
            (filters @ covariance * filters).sum(2) + (by_plane - mean).square()
        ).mean(0)
        count = len(filters) * images[:, 0].numel()
        stored_mean, stored_variance, batches = norm.buffers()
        with torch.no_grad():
            stored_mean.lerp_(mean, norm.momentum or 0.0)
            stored_variance.lerp_(variance * count / (count - 1), norm.momentum or 0.0)
            batches += 1
        return mean, variance.clamp_min(0)

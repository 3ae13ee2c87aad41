"""3 x 3 convolutions with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3).

A convolution is a product of polynomials, so its values at six points give four outputs of a row.
In two dimensions, a 4 x 4 tile of outputs costs 36 products for each pair of channels, not 144.
The transforms to and from those values are paid for each channel alone.
Maps here have the shape (N, H, W, C).
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_POINTS = torch.tensor([0, 1, -1, 2, -2], dtype=torch.float64)
_TILES_IN_CACHE = 128


def _evaluation(coefficients: int) -> Tensor:
    """Return the matrix from a 2-D polynomial's coefficients to its values on the 6 x 6 points."""
    at_infinity = torch.eye(coefficients, dtype=torch.float64)[-1:]
    line = torch.cat([_POINTS[:, None] ** torch.arange(coefficients), at_infinity])
    return torch.kron(line, line)


# A network's layer correlates, which is the transpose of multiplying by the filter.
_INPUT = _evaluation(6).inverse().T.contiguous().float()
_FILTER, _OUTPUT = _evaluation(3).float(), _evaluation(4).float()


def _parts(maps: Tensor) -> tuple[Tensor, ...]:
    tiles = max(1, maps.shape[1] * maps.shape[2] // 16)
    return maps.split(max(1, _TILES_IN_CACHE * torch.get_num_threads() // tiles))


def _tiles(maps: Tensor, transform: Tensor, border: int) -> Tensor:
    """Return each 4 x 4 tile, with a border and transformed, as (36, tiles, channels)."""
    _, height, width, channels = maps.shape
    padding = (0, 0, border, border + -width % 4, border, border + -height % 4)
    size = 4 + 2 * border
    tiles = (F.pad(maps, padding) if any(padding) else maps).unfold(1, size, 4)
    rows = tiles.unfold(2, size, 4).permute(4, 5, 0, 1, 2, 3).reshape(size**2, -1)
    return (transform @ rows).view(36, -1, channels)


def _convolve(maps: Tensor, filters: Tensor) -> Tensor:
    (outputs, inputs), (height, width) = filters.shape[:2], maps.shape[1:3]
    values = (_FILTER @ filters.permute(2, 3, 1, 0).reshape(9, -1)).view(36, inputs, outputs)
    down, across, parts = -(-height // 4), -(-width // 4), []
    for part in _parts(maps):
        tiles = _OUTPUT.T @ (_tiles(part, _INPUT, 1) @ values).flatten(1)
        tiles = tiles.view(4, 4, -1, down, across, outputs).permute(2, 3, 0, 4, 1, 5)
        parts.append(tiles.reshape(-1, 4 * down, 4 * across, outputs)[:, :height, :width])
    return torch.cat(parts).contiguous()


class _Convolution(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(_convolve)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor]:
        maps, filters = ctx.saved_tensors
        values = sum(
            _tiles(part, _INPUT, 1).mT @ _tiles(slope, _OUTPUT, 0)
            for part, slope in zip(_parts(maps), _parts(slopes), strict=True)
        )
        of_filters = torch.einsum("pk,pio->oik", _FILTER, values).reshape(filters.shape)
        return _convolve(slopes, filters.flip(2, 3).transpose(0, 1)), of_filters


def _gains(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> bool:
    """Whether `conv2d` is called as a plain 3 x 3 layer, large enough to repay the transforms."""
    return (
        all(setting in (1, (1, 1)) for setting in (stride, padding, dilation, groups))
        and bias is None
        and (weight.shape[2:], input.dim(), input.dtype) == ((3, 3), 4, torch.float32)
        and min(weight.shape[:2]) >= 128
        and min(input.shape[2:]) >= 8
        and input[:, 0].numel() >= 2**13
        and all(-side % 4 <= side / 6 for side in input.shape[2:])
    )


class Winograd(TorchFunctionMode):
    """Within this context, the convolutions that gain by it run as Winograd's."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.conv2d and len(args) > 1 and _gains(*args, **kwargs):
            return _Convolution.apply(args[0].permute(0, 2, 3, 1), args[1]).permute(0, 3, 1, 2)
        return func(*args, **kwargs)

"""Layers that commute with turns (p4) and mirrors (p4m): Cohen and Welling 2016.

A map on the group has shape (N, planes * width, H, W): all channels of plane 0, then of
plane 1, and so on. Element g mirrors if g >= 4, and then makes g % 4 quarter turns.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

GROUPS = {"p4": 4, "p4m": 8}


def act(g: int, pictures: Tensor) -> Tensor:
    """Apply element g to the last two axes."""
    return (pictures.flip(-1) if g >= 4 else pictures).rot90(g % 4, (-2, -1))


def left_quotients(planes: int) -> Tensor:
    """Return the table whose entry [g, r] is g^-1 r: the h such that g h = r."""
    probe = torch.arange(4).view(2, 2)
    products = [
        [act(g, act(h, probe)).tolist() for h in range(planes)] for g in range(planes)
    ]
    elements = [act(r, probe).tolist() for r in range(planes)]
    return torch.tensor([[row.index(r) for r in elements] for row in products])


def act_on_planes(g: int, maps: Tensor, planes: int) -> Tensor:
    """Apply g to a map on the group: new plane r is old plane g^-1 r, turned by g."""
    shuffled = maps.unflatten(1, (planes, -1))[:, left_quotients(planes)[g]]
    return act(g, shuffled).flatten(1, 2)


def filter_index(planes: int, input_planes: int) -> Tensor:
    """Return, as (r, h, 3, 3), the weight that plane r applies to input plane h."""
    stored = torch.arange(input_planes * 9).view(input_planes, 3, 3)
    if input_planes == 1:
        return torch.stack([act(r, stored) for r in range(planes)])
    return torch.stack(
        [act(r, stored[row]) for r, row in enumerate(left_quotients(planes))]
    )


class GroupConv(nn.Module):
    """A 3 x 3 group convolution.

    With one input plane, it lifts a picture onto the group.
    """

    index: Tensor

    def __init__(
        self, inputs: int, outputs: int, planes: int, input_planes: int
    ) -> None:
        super().__init__()
        bound = (inputs * input_planes * 9) ** -0.5
        weight = torch.empty(outputs, inputs, input_planes, 3, 3).uniform_(
            -bound, bound
        )
        self.weight = nn.Parameter(weight)
        self.register_buffer(
            "index", filter_index(planes, input_planes), persistent=False
        )

    def filters(self) -> Tensor:
        """Return ordinary filters: (planes * outputs, channels in, 3, 3)."""
        bank = self.weight.flatten(2).index_select(2, self.index.flatten())
        bank = bank.unflatten(2, self.index.shape).permute(2, 0, 3, 1, 4, 5)
        return bank.flatten(0, 1).flatten(1, 2)

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps, self.filters(), padding=1)


class GroupBatchNorm(nn.BatchNorm2d):
    """Batch norm with one mean, variance, scale and shift for a channel's planes."""

    def forward(self, input: Tensor) -> Tensor:
        count, channels, height, width = input.shape
        # Lay the planes side by side. In channels-last memory this moves nothing.
        wide = input.permute(0, 2, 3, 1).reshape(count, height, -1, self.num_features)
        normalised = super().forward(wide.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return normalised.reshape(count, height, width, channels).permute(0, 3, 1, 2)


class ExactPool(nn.Module):
    """Halves a square map with symmetric windows: 2 x 2 if even, 3 x 3 if odd."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.max_pool2d(maps, 2 + maps.shape[-1] % 2, stride=2)

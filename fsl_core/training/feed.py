"""Bring each step's images, labels and augmentation noise to the device."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..augment import NOISE_WIDTH
from ..devices import spare_bytes
from ..samplers import AUGMENTATION, BatchSampler, EpisodeSampler, uniform
from .stage import Stage

# Drawing many steps at once spreads the cost of NumPy calls and of copies to a GPU.
BLOCK = 100


def feed(
    sampler: EpisodeSampler | BatchSampler, stage: Stage, first: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield (uint8 images, labels, noise) for each of the stage's steps from `first` on."""
    images = sampler.data.images
    if images.nbytes <= spare_bytes(device):
        images = images.to(device)
    for start in range(first, stage.steps, BLOCK):
        count = min(BLOCK, stage.steps - start)
        rows, labels = sampler.draw(start, count)
        shape = torch.Size([len(stage.augment), rows.shape[1], NOISE_WIDTH])
        values = 2 * uniform(sampler.seed, AUGMENTATION, start, count, shape.numel()) - 1
        noise = torch.from_numpy(values).float().view(count, *shape).to(device)
        rows, labels = rows.to(images.device), labels.to(device)
        for step in range(count):
            yield images.index_select(0, rows[step]).to(device), labels[step], noise[step]

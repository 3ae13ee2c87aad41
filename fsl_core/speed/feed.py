"""Bring each step's images, classes and augmentation noise to the device."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from ..augment import NOISE_WIDTH
from ..samplers import AUGMENTATION, BatchSampler, EpisodeSampler, uniform
from ..system.devices import spare_bytes
from ..training.stage import Stage

# Drawing many steps at once spreads the cost of NumPy calls and of copies to a GPU.
BLOCK = 100
AHEAD = 4


def feed(
    sampler: EpisodeSampler | BatchSampler,
    stage: Stage,
    first: int,
    device: torch.device,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield (uint8 images, their classes, noise) for each of the stage's steps from
    `first` on.
    """
    images = sampler.data.images
    if images.nbytes <= spare_bytes(device):
        images = images.to(device)
    for start in range(first, stage.steps, BLOCK):
        count = min(BLOCK, stage.steps - start)
        rows, _ = sampler.draw(start, count)
        classes = sampler.data.labels[rows]
        shape = torch.Size([len(stage.augment), rows.shape[1], NOISE_WIDTH])
        values = (
            2 * uniform(sampler.seed, AUGMENTATION, start, count, shape.numel()) - 1
        )
        noise = torch.from_numpy(values).float().view(count, *shape).to(device)
        if images.device.type == device.type:
            batches: Iterator[Tensor] = (
                images.index_select(0, r) for r in rows.to(device)
            )
        else:
            batches = _prefetched(images, rows, device)
        yield from zip(batches, classes.to(device), noise, strict=True)


def _prefetched(images: Tensor, rows: Tensor, device: torch.device) -> Iterator[Tensor]:
    """Gather the next batches from the host's memory or disk while the GPU works."""

    def gather(step_rows: Tensor) -> Tensor:
        batch = images.index_select(0, step_rows)
        return batch.pin_memory() if device.type == "cuda" else batch

    with ThreadPoolExecutor(2) as pool:
        pending = deque(pool.submit(gather, step_rows) for step_rows in rows[:AHEAD])
        for step in range(len(rows)):
            pending.extend(
                pool.submit(gather, later) for later in rows[step + AHEAD :][:1]
            )
            batch = pending.popleft().result()
            yield batch.to(device, non_blocking=batch.is_pinned())

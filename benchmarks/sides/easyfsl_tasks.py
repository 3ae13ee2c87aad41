"""easyfsl's loader of episodes."""

from typing import Any

from easyfsl.samplers import TaskSampler
from job import SHOTS, WAYS
from torch.utils.data import DataLoader, Sampler

# easyfsl 1.5.0 passes Sampler an argument that torch has since removed.
Sampler.__init__ = lambda self, data_source=None: None


def task_loader(data: Any, count: int, queries: int, workers: int = 0) -> DataLoader:
    sampler = TaskSampler(data, WAYS, SHOTS, queries, count)
    collate = sampler.episodic_collate_fn
    return DataLoader(
        data, batch_sampler=sampler, num_workers=workers, collate_fn=collate
    )

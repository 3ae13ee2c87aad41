"""Share work among the processes that `torchrun` starts.

The training loop knows nothing of it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist


@dataclass(frozen=True)
class Rank:
    """This process's `number` among `count`."""

    number: int = 0
    count: int = 1

    def share(self, total: int) -> range:
        """Return this process's part of `range(total)`."""
        return range(
            total * self.number // self.count, total * (self.number + 1) // self.count
        )

    def gather(self, mine: Any) -> list[Any]:
        """Wait for every process, and return their values in order."""
        values = [mine] * self.count
        if self.count > 1:
            dist.all_gather_object(values, mine)
        return values


ALONE = Rank()


@contextmanager
def joined() -> Iterator[Rank]:
    """Join the other processes, if there are any, and take this one's own GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    # Only small results travel, so Gloo suffices. One process may wait days for
    # another's runs.
    dist.init_process_group("gloo", timeout=timedelta(days=30))
    try:
        yield Rank(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()

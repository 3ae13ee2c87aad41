"""What all sides share: the job on the command line, a clock, and the reply."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

job: dict[str, Any] = json.loads(sys.argv[1])
WAYS = 5
SHOTS = 5
QUERIES = 15
TEST_EPISODES = 600
KINDS_OF_WORK = {
    "convolution": ("conv",),
    "matrix products": ("aten::mm", "aten::addmm", "aten::bmm"),
    "batch norm": ("batch_norm",),
    "pooling": ("pool",),
}


def seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def fastest(action: Callable[[], Any], least: int = 2, budget: float = 1.5) -> float:
    """Return the best time of as many calls as fit the budget, and `least` at least."""
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        times.append(seconds(action))
    return min(times)


def shares_of_time(action: Callable[[], Any]) -> dict[str, float]:
    """Return the share of torch's time that goes on each kind of work."""
    with torch.profiler.profile() as profiler:
        action()
    costs = {event.key: event.self_cpu_time_total for event in profiler.key_averages()}
    shares = {}
    for kind, words in KINDS_OF_WORK.items():
        own = sum(cost for op, cost in costs.items() if any(w in op for w in words))
        shares[kind] = round(own / sum(costs.values()), 3)
    return shares


def noise_images(episodes: int, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return uint8 images and labels, of which the episodes show each five times.

    So do 600 episodes of miniImageNet's test classes.
    """
    per_class = max(SHOTS + QUERIES, 4 * episodes)
    generator = torch.Generator().manual_seed(0)
    shape = (WAYS * per_class, size, size, 3)
    images = torch.randint(256, shape, generator=generator, dtype=torch.uint8)
    return images, torch.arange(WAYS).repeat_interleave(per_class)


def reply(found: dict[str, Any]) -> None:
    # getrusage would report the parent's peak if that were higher.
    status = Path("/proc/self/status").read_text()
    kilobytes = int(status.partition("VmHWM:")[2].split()[0])
    print(json.dumps(found | {"peak_bytes": 1024 * kilobytes}))

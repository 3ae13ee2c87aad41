"""Measurements beyond accuracy that a recipe can ask for. Each returns plain JSON values."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from .data import ImageSet, as_input
from .evaluation import Evaluator
from .methods import Method
from .results import Protocol
from .training import Stage


def operations(method: Method, data: ImageSet, stage: Stage, device: torch.device) -> int:
    """Count a training step's floating-point operations in convolutions and matrix products."""
    sampler, method = stage.sampler(data, 0), copy.deepcopy(method).to(device).train()
    rows, labels = sampler.draw(0, 1)
    batch = sampler.pack(as_input(data.images[rows[0]].to(device)), labels[0].to(device))
    with FlopCounterMode(display=False) as counter, torch.random.fork_rng(devices=[]):
        method.loss(batch)["loss"].backward()
    return counter.get_total_flops()


DIAGNOSTICS: dict[str, Callable[[Evaluator, list[Protocol]], Any]] = {}

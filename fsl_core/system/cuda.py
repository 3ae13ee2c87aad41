"""Change CUDA's process-wide state within a block, and leave it as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor


def in_use(device: torch.device) -> bool:
    """Return whether `device` is a GPU on which this process has started to work."""
    return device.type == "cuda" and torch.cuda.is_initialized()


@contextmanager
def _setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    # `cudnn.flags` would also reset every flag that it is not given, such as
    # `deterministic`.
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Keep a GPU from rounding float32 products to TF32, so that it gives the CPU's
    figures.
    """
    cudnn = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    with ExitStack() as stack:
        if device.type == "cuda" and hasattr(cudnn, "conv"):
            # Since torch 2.9. Once a user has set this, reading `allow_tf32` raises an
            # error.
            stack.enter_context(_setting(cudnn.conv, "fp32_precision", "ieee"))
            stack.enter_context(_setting(matmul, "fp32_precision", "ieee"))
        elif device.type == "cuda":
            stack.enter_context(_setting(cudnn, "allow_tf32", False))
            stack.enter_context(_setting(matmul, "allow_tf32", False))
        yield


@contextmanager
def fastest_convolutions() -> Iterator[None]:
    """Let cuDNN time its algorithms, unless the user wants repeatable results."""
    cudnn = torch.backends.cudnn
    with _setting(cudnn, "benchmark", cudnn.benchmark or not cudnn.deterministic):
        yield


@contextmanager
def side_stream(device: torch.device) -> Iterator[Any]:
    """Work on `device` in a new stream, and yield it.

    A graph cannot capture the default one.
    """
    if not in_use(device):
        yield None
        return
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(stream):
        try:
            yield stream
        finally:
            stream.synchronize()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and of `device`, and put both back afterwards."""
    with torch.random.fork_rng(devices=[device] if in_use(device) else []):
        torch.default_generator.manual_seed(seed)
        if in_use(device):
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def random_state(device: torch.device) -> dict[str, Tensor]:
    """Return the state of the generators that a step on `device` may draw from."""
    state = {"cpu": torch.get_rng_state()}
    if in_use(device):
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def set_random_state(state: dict[str, Tensor], device: torch.device) -> None:
    """Restore what `random_state` returned, even if on another kind of device."""
    torch.set_rng_state(state["cpu"])
    if in_use(device) and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)

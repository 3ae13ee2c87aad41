"""Put a method on its device, in the number type that is fastest there."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch

from ..backbones import Backbone
from ..methods import Method
from ..system.cuda import fastest_convolutions, side_stream
from ..system.devices import half_precision
from ..training.stage import Stage


def training_dtype(stage: Stage, device: torch.device) -> torch.dtype | None:
    """Return the type in which backbones train, or None for float32."""
    return half_precision(device) if stage.mixed_precision else None


@contextmanager
def on_device(
    method: Method, stage: Stage, device: torch.device, compile: bool
) -> Iterator[None]:
    """Set a method up for training on `device`; afterwards it is on the CPU, in eval
    mode.
    """
    backbones = [module for module in method.modules() if isinstance(module, Backbone)]
    method.to(device).train()
    learning = [
        parameter for parameter in method.parameters() if parameter.requires_grad
    ]
    for backbone in backbones:
        backbone.training_dtype = training_dtype(stage, device)
        if compile:
            torch.compiler.reset()
            backbone.compile(dynamic=False)
    try:
        with fastest_convolutions(), side_stream(device):
            yield
    finally:
        for backbone in backbones:
            backbone.training_dtype = None
            backbone._compiled_call_impl = (
                None  # torch has no public way to undo `compile`.
            )
        for parameter in learning:
            parameter.requires_grad_()
        method.zero_grad()
        method.cpu().eval()


@contextmanager
def fast_muon(stage: Stage, device: torch.device) -> Iterator[None]:
    """Have Muon orthogonalise in float32 on hardware that only emulates bfloat16.

    timm's optimiser has no setting for this, and on an AVX2 CPU its bfloat16 products
    took 10 to 24 times as long.
    """
    if stage.optimizer != "muon" or half_precision(device) == torch.bfloat16:
        yield
        return
    from timm.optim import muon

    in_float32 = partial(muon.zeropower_via_newtonschulz, dtype=torch.float32)
    with patch.object(muon, "zeropower_via_newtonschulz", in_float32):
        yield

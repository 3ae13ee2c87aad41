"""The optimisers that a stage can name."""

import warnings
from typing import Any

import torch
from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from .stage import Stage


def is_filter_bank(parameter: nn.Parameter) -> bool:
    """Return whether a parameter holds convolution filters, (outputs, inputs, ...)."""
    return parameter.dim() >= 4


def make_optimizers(
    method: nn.Module, stage: Stage, device: torch.device
) -> dict[str, Optimizer]:
    """Return the optimisers that share a method's parameters, by their rates' names."""
    parameters = list(method.parameters())
    optimizers: dict[str, Optimizer] = {}
    if stage.optimizer == "muon":
        # A linear layer can be thousands wide, which is too costly to orthogonalise.
        if filters := [p for p in parameters if is_filter_bank(p)]:
            optimizers["muon_lr"] = _muon(filters, stage)
        parameters = [p for p in parameters if not is_filter_bank(p)]
    if parameters:
        optimizers["lr"] = _elementwise(parameters, stage, device)
    return optimizers


def _elementwise(
    parameters: list[nn.Parameter], stage: Stage, device: torch.device
) -> Optimizer:
    options: dict[str, Any] = {"lr": stage.lr, "weight_decay": stage.weight_decay}
    if device.type != "mps":
        options["fused"] = True
    if stage.optimizer == "sgd":
        sgd = SGD(parameters, momentum=0.9, **options)
        # If float16 overflows in the first step, fused SGD leaves its own buffers
        # uninitialised.
        for parameter in parameters:
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd
    kind = Adam if stage.optimizer == "adam" else AdamW
    betas = stage.adam_beta1, stage.adam_beta2
    return kind(parameters, betas=betas, **options)


def _muon(filters: list[nn.Parameter], stage: Stage) -> Optimizer:
    # timm takes seconds to import, and only training needs it.
    with warnings.catch_warnings():
        # In a notebook, its import asks for progress widgets that we do not use.
        warnings.filterwarnings("ignore", "IProgress not found")
        from timm.optim import Muon

    return Muon(
        [{"params": filters, "use_muon": True}],
        lr=stage.muon_lr,
        weight_decay=stage.muon_decay,
        momentum=0.9,
        nesterov=True,
        ns_coefficients="original",
        adjust_lr_fn=None,
    )

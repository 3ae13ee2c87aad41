"""Describe a call of `train`, so that no other model takes up its checkpoint."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..imageset import ImageSet, as_input
from ..methods import Method
from ..results import Protocol
from ..system.cuda import seeded
from ..system.provenance import code_digest, weights_digest
from ..training.stage import Stage

# How each stopped run began, by its checkpoint and the weights that it left in its
# method.
_BEGINNINGS: dict[tuple[Path, str], dict[str, Any]] = {}


def _beginning(method: Method, data: ImageSet, stage: Stage) -> dict[str, Any]:
    """The first loss shows whatever else shapes the method: an inner setting, or a
    global.
    """
    rows = stage.sampler(data, 0).draw(0, 1)[0][0]
    batch = stage.pack(as_input(data.images[rows]), data.labels[rows])
    with seeded(0, torch.device("cpu")):
        loss = copy.deepcopy(method).cpu().train().loss(batch)["loss"]
    return {"first_weights": weights_digest(method), "first_loss": loss.item()}


def _settings(method: Method) -> dict[str, Any]:
    return {
        name: getattr(value, "__name__", value)
        for name, value in vars(method).items()
        if name != "training"
        and (isinstance(value, str | int | float) or hasattr(value, "__name__"))
    }


@contextmanager
def identified(
    method: Method,
    sets: list[ImageSet],
    stage: Stage,
    validation: Protocol,
    seed: int,
    checkpoint: Path | None,
    given: dict[str, Any] | None,
) -> Iterator[dict[str, Any]]:
    """Yield the `given` identity, or else one made from the method as it is before
    training.
    """
    if given or checkpoint is None:
        yield given or {}
        return
    weights = weights_digest(method)
    beginning = _BEGINNINGS.get((checkpoint, weights)) or _beginning(
        method, sets[0], stage
    )
    kinds = [kind for module in method.modules() for kind in type(module).__mro__]
    try:
        yield beginning | {
            "class": type(method).__name__,
            "code": code_digest(kinds, own_only=True),
            "settings": _settings(method),
            "weight_count": sum(
                tensor.numel() for tensor in method.state_dict().values()
            ),
            "images": [[data.hash, data.images.shape[1]] for data in sets],
            "stage": asdict(stage),
            "validation": asdict(validation),
            "seed": seed,
        }
    finally:
        # The same object may come back to carry on, with its weights half trained.
        if (trained := weights_digest(method)) != weights:
            _BEGINNINGS[checkpoint, trained] = beginning

"""Everything that a run needs in order to carry on, in one safetensors file."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..errors import FewShotError
from ..speed.trainer import FastTrainer
from ..system.cuda import random_state, set_random_state
from ..system.storage import load_tensors, save_tensors
from ..training.progress import Progress
from ..training.stage import Stage

FORMAT = 2
REMEDY = "Restore it from a copy, or delete it to train again from the start."


def _flatten(value: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {path: value}
    leaves = (
        _flatten(inner, f"{path}.{key}".lstrip(".")) for key, inner in value.items()
    )
    return {name: leaf for group in leaves for name, leaf in group.items()}


def _same(name: str, stored: Any, wanted: Any) -> bool:
    # Another machine rounds a loss differently.
    return (
        math.isclose(stored, wanted, rel_tol=1e-4)
        if name == "first_loss"
        else stored == wanted
    )


def require_same_run(
    path: Path, stored: dict[str, Any], wanted: dict[str, Any]
) -> None:
    """Fail, naming the differences, unless the file at `path` belongs to the wanted
    run.
    """
    old, new = (_flatten(json.loads(json.dumps(run))) for run in (stored, wanted))
    names = [
        name for name in new if name in old and not _same(name, old[name], new[name])
    ]
    if names or not old.keys() & new.keys():
        changes = "; ".join(
            f"{name} is {old[name]!r}, not {new[name]!r}" for name in names[:4]
        )
        seeding = " To resume, seed torch before building the method." * (
            "first_weights" in names
        )
        raise FewShotError(
            f"{path} belongs to a different run "
            f"({changes or 'started in another way'}). Choose another folder, or "
            f"delete that one to start again.{seeding}"
        )


def _optimized(trainer: FastTrainer) -> Iterator[tuple[str, Tensor, Optimizer]]:
    """Yield each parameter with its name and its optimiser."""
    names = {p: f"objective.{name}" for name, p in trainer.objective.named_parameters()}
    names |= {parameter: name for name, parameter in trainer.method.named_parameters()}
    for optimizer in trainer.optimizers.values():
        for parameter in optimizer.param_groups[0]["params"]:
            yield names[parameter], parameter, optimizer


def save_checkpoint(path: Path, identity: dict[str, Any], trainer: FastTrainer) -> None:
    """Write the state atomically."""
    info = vars(trainer.progress).copy()
    tensors = {
        "weights": trainer.method.state_dict(),
        "best": info.pop("best_weights"),
        "sums": info.pop("sums"),
        "random": random_state(trainer.device),
    }
    if trainer.objective.classifier:
        tensors["classifier"] = trainer.objective.classifier.state_dict()
    for name, parameter, optimizer in _optimized(trainer):
        state = optimizer.state.get(parameter, {})
        tensors[f"optimizer:{name}"] = {
            k: v for k, v in state.items() if isinstance(v, Tensor)
        }
    save_tensors(
        path,
        {
            f"{group}/{name}": t
            for group, named in tensors.items()
            for name, t in named.items()
        },
        {
            "format": FORMAT,
            "run": identity,
            "progress": info,
            "scaler": trainer.scaler.state_dict(),
        },
    )


def copy_checkpoint(source: Path, target: Path, identity: dict[str, Any]) -> None:
    """Give a checkpoint to another run, whose training is the same up to that point."""
    tensors, info = load_tensors(source, REMEDY)
    save_tensors(target, tensors, info | {"run": identity})


def load_checkpoint(path: Path, identity: dict[str, Any], trainer: FastTrainer) -> None:
    """Put the weights, the optimiser, the progress and the random state back as they
    were.
    """
    tensors, info = load_tensors(path, REMEDY)
    if info.get("format") not in range(1, FORMAT + 1):
        raise FewShotError(
            f"{path} was written by a newer fsl_core. Upgrade to resume it."
        )
    stored = info["run"]
    if "stage" in stored:
        # A setting that the file lacks had its default.
        stored["stage"] = asdict(Stage(steps=1)) | stored["stage"]
    require_same_run(path, stored, identity)
    groups: dict[str, dict[str, Tensor]] = {"best": {}, "sums": {}}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    trainer.method.load_state_dict(groups["weights"])
    if trainer.objective.classifier:
        trainer.objective.classifier.load_state_dict(groups["classifier"])
    for name, parameter, optimizer in _optimized(trainer):
        for key, value in groups.get(f"optimizer:{name}", {}).items():
            if key == "step":
                value = value.to(parameter.device) if parameter.is_cuda else value
            else:
                # Fused optimisers need their state in the parameter's own memory
                # layout.
                value = torch.empty_like(parameter).copy_(value)
            optimizer.state[parameter][key] = value
    if info["scaler"]:
        trainer.scaler.load_state_dict(info["scaler"])
    set_random_state(groups["random"], trainer.device)
    sums = {name: value.to(trainer.device) for name, value in groups["sums"].items()}
    trainer.progress = Progress(
        **info["progress"], best_weights=groups["best"], sums=sums
    )

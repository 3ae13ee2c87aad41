"""Everything that a run needs in order to carry on, in one safetensors file."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..cuda import random_state, set_random_state
from ..errors import FewShotError
from ..storage import load_tensors, save_tensors
from .stage import Stage
from .step import Step

FORMAT = 2
REMEDY = "Restore it from a copy, or delete it to train again from the start."


@dataclass
class Progress:
    """How far a run has come. `curve` has one point for each validation."""

    step: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0
    finished: bool = False
    # The validation figures of the weights that training began with.
    start: dict[str, float] = field(default_factory=dict)
    validation_due: bool = False
    validation_begun: bool = False
    best_weights: dict[str, Tensor] = field(default_factory=dict, repr=False)
    sums: dict[str, Tensor] = field(default_factory=dict, repr=False)


def _flatten(value: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {path: value}
    leaves = (_flatten(inner, f"{path}.{key}".lstrip(".")) for key, inner in value.items())
    return {name: leaf for group in leaves for name, leaf in group.items()}


def _same(name: str, stored: Any, wanted: Any) -> bool:
    # Another machine rounds a loss differently.
    return math.isclose(stored, wanted, rel_tol=1e-4) if name == "first_loss" else stored == wanted


def require_same_run(path: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Fail, naming the differences, unless the file at `path` belongs to the wanted run."""
    old, new = (_flatten(json.loads(json.dumps(run))) for run in (stored, wanted))
    names = [name for name in new if name in old and not _same(name, old[name], new[name])]
    if names or not old.keys() & new.keys():
        changes = "; ".join(f"{name} is {old[name]!r}, not {new[name]!r}" for name in names[:4])
        seeding = " To resume, seed torch before building the method." * ("first_weights" in names)
        raise FewShotError(
            f"{path} belongs to a different run ({changes or 'started in another way'}). "
            f"Choose another folder, or delete that one to start again.{seeding}"
        )


def _optimized(step: Step) -> Iterator[tuple[str, Tensor, Optimizer]]:
    """Yield each parameter with its name and its optimiser."""
    names = {p: f"objective.{name}" for name, p in step.objective.named_parameters()}
    names |= {parameter: name for name, parameter in step.method.named_parameters()}
    for optimizer in step.optimizers.values():
        for parameter in optimizer.param_groups[0]["params"]:
            yield names[parameter], parameter, optimizer


def save_checkpoint(path: Path, identity: dict[str, Any], step: Step, progress: Progress) -> None:
    """Write the state atomically."""
    info = vars(progress).copy()
    tensors = {
        "weights": step.method.state_dict(),
        "best": info.pop("best_weights"),
        "sums": info.pop("sums"),
        "random": random_state(step.device),
    }
    if step.objective.classifier:
        tensors["classifier"] = step.objective.classifier.state_dict()
    for name, parameter, optimizer in _optimized(step):
        state = optimizer.state.get(parameter, {})
        tensors[f"optimizer:{name}"] = {k: v for k, v in state.items() if isinstance(v, Tensor)}
    save_tensors(
        path,
        {f"{group}/{name}": t for group, named in tensors.items() for name, t in named.items()},
        {"format": FORMAT, "run": identity, "progress": info, "scaler": step.scaler.state_dict()},
    )


def copy_checkpoint(source: Path, target: Path, identity: dict[str, Any]) -> None:
    """Give a checkpoint to another run, whose training is the same up to that point."""
    tensors, info = load_tensors(source, REMEDY)
    save_tensors(target, tensors, info | {"run": identity})


def load_checkpoint(path: Path, identity: dict[str, Any], step: Step) -> Progress:
    """Put the weights, the optimiser and the random state back as they were."""
    tensors, info = load_tensors(path, REMEDY)
    if info.get("format") not in range(1, FORMAT + 1):
        raise FewShotError(f"{path} was written by a newer fsl_core. Upgrade to resume it.")
    stored = info["run"]
    if "stage" in stored:
        # A setting that the file lacks had its default.
        stored["stage"] = asdict(Stage(steps=1)) | stored["stage"]
    require_same_run(path, stored, identity)
    groups: dict[str, dict[str, Tensor]] = {"best": {}, "sums": {}}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    step.method.load_state_dict(groups["weights"])
    if step.objective.classifier:
        step.objective.classifier.load_state_dict(groups["classifier"])
    for name, parameter, optimizer in _optimized(step):
        for key, value in groups.get(f"optimizer:{name}", {}).items():
            if key == "step":
                value = value.to(parameter.device) if parameter.is_cuda else value
            else:
                # Fused optimisers need their state in the parameter's own memory layout.
                value = torch.empty_like(parameter).copy_(value)
            optimizer.state[parameter][key] = value
    if info["scaler"]:
        step.scaler.load_state_dict(info["scaler"])
    set_random_state(groups["random"], step.device)
    sums = {name: value.to(step.device) for name, value in groups["sums"].items()}
    return Progress(**info["progress"], best_weights=groups["best"], sums=sums)

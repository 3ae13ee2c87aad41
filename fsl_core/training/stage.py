"""The settings of one training run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ..augment import TRANSFORMS
from ..data import ImageSet
from ..errors import FewShotError, choose
from ..samplers import BatchSampler, EpisodeSampler

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
SCHEDULES: dict[str, Callable[["Stage", int], float]] = {
    "constant": lambda stage, step: 1.0,
    "cosine": lambda stage, step: (1 + math.cos(math.pi * step / stage.steps)) / 2,
    "halving": lambda stage, step: 0.5 ** (step // stage.halve_every),
}
# How good a point of the learning curve is; higher is better.
MERITS: dict[str, Callable[[dict[str, float]], float]] = {
    "accuracy": lambda point: point["val_accuracy"],
    "loss": lambda point: -point["val_loss"],
}


@dataclass(frozen=True)
class Stage:
    """What to train on, for how long and how.

    Each step is one episode, or one plain batch if `batch_size` is above 0. The weights are
    validated `validations` times, evenly spaced, and the best by `select_by` are kept. A
    `patience` above 0 ends training after that many validations without a new best.
    With `mixed_precision`, backbones train in 16 bits on hardware that is faster for it.
    """

    steps: int
    ways: int = 5
    shots: int = 5
    queries: int = 15
    batch_size: int = 0
    augment: tuple[str, ...] = ()
    optimizer: str = "adam"
    lr: float = 1e-3
    weight_decay: float = 0.0
    schedule: str = "cosine"
    halve_every: int = 2000
    validations: int = 10
    select_by: str = "accuracy"
    patience: int = 0
    mixed_precision: bool = True
    name: str = "train"

    def __post_init__(self) -> None:
        choose("optimizer", self.optimizer, OPTIMIZERS)
        choose("schedule", self.schedule, SCHEDULES)
        choose("select_by", self.select_by, MERITS)
        for name in self.augment:
            choose("augmentation", name, TRANSFORMS)
        for name in ("steps", "lr", "halve_every", "validations"):
            if not getattr(self, name) > 0:
                raise FewShotError(f"{name} must be above 0, not {getattr(self, name)}.")
        for name in ("batch_size", "weight_decay", "patience"):
            if not getattr(self, name) >= 0:
                raise FewShotError(f"{name} must be 0 or more, not {getattr(self, name)}.")

    def learning_rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        return self.lr * SCHEDULES[self.schedule](self, step)

    def validates_after(self, step: int) -> bool:
        """Return whether to validate once `step` steps are done. True for the last step."""
        return step * self.validations // self.steps > (step - 1) * self.validations // self.steps

    def sampler(self, data: ImageSet, seed: int) -> EpisodeSampler | BatchSampler:
        """Return the source of this stage's batches."""
        if self.batch_size:
            return BatchSampler(data, self.batch_size, seed)
        return EpisodeSampler(data, self.ways, self.shots, self.queries, seed)

"""The settings of one training run."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ..augment import TRANSFORMS
from ..errors import FewShotError, choose
from ..imageset import ImageSet
from ..limits import MIN_IMAGE_SIZE
from ..samplers import Batch, BatchSampler, Episode, EpisodeSampler, episode_labels
from .phase import Phase

OPTIMIZERS = ("adam", "adamw", "muon", "sgd")
SCHEDULES: dict[str, Callable[["Stage", int], float]] = {
    "constant": lambda stage, step: 1.0,
    "cosine": lambda stage, step: (1 + math.cos(math.pi * step / stage.steps)) / 2,
    "linear": lambda stage, step: 1 - step / stage.steps,
    "halving": lambda stage, step: 0.5 ** (step // stage.halve_every),
}
# How good a point of the learning curve is; higher is better.
SELECTION_SCORES: dict[str, Callable[[dict[str, float]], float]] = {
    "accuracy": lambda point: point["val_accuracy"],
    "loss": lambda point: -point["val_loss"],
}


@dataclass(frozen=True)
class Stage:
    """What to train on, for how long and how.

    Each step is one episode, or one plain batch if `batch_size` is above 0. The weights
    are validated `validations` times, evenly spaced, and the best by `select_by` are
    kept. A `patience` above 0 ends training after that many validations without a new
    best. With `mixed_precision`, backbones train in 16 bits on hardware that is faster
    for it.

    A step embeds `tasks` episodes, and divides each into supports and queries in
    `splits` ways, and in `one_shot_splits` more with one support a class. `class_loss`
    weighs an auxiliary loss, in which each position of the backbone's map must name its
    training class.

    Training runs in equal parts: one on images shrunk to each of `early_sizes`, and the
    last at full size. At each share of the steps in `freeze_blocks`, one more of the
    backbone's first blocks stops learning, which spares its backward pass.

    The "muon" optimiser trains convolutions at `muon_lr` with decay `muon_decay`, and
    the rest by AdamW at `lr`. If above 0, `clip` bounds every gradient's values, and
    batch norm's statistics are frozen after `freeze_norm_after` steps.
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
    splits: int = 1
    one_shot_splits: int = 0
    tasks: int = 1
    early_sizes: tuple[int, ...] = ()
    freeze_blocks: tuple[float, ...] = ()
    class_loss: float = 0.0
    muon_lr: float = 0.1
    muon_decay: float = 0.05
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    clip: float = 0.0
    freeze_norm_after: int = 0

    def __post_init__(self) -> None:
        choose("optimizer", self.optimizer, dict.fromkeys(OPTIMIZERS))
        choose("schedule", self.schedule, SCHEDULES)
        choose("select_by", self.select_by, SELECTION_SCORES)
        for name in self.augment:
            choose("augmentation", name, TRANSFORMS)
        for name in (
            "steps",
            "lr",
            "muon_lr",
            "halve_every",
            "validations",
            "splits",
            "tasks",
        ):
            if not getattr(self, name) > 0:
                raise FewShotError(
                    f"{name} must be above 0, not {getattr(self, name)}."
                )
        for name in (
            "batch_size",
            "weight_decay",
            "muon_decay",
            "patience",
            "one_shot_splits",
            "class_loss",
            "clip",
            "freeze_norm_after",
        ):
            if not getattr(self, name) >= 0:
                raise FewShotError(
                    f"{name} must be 0 or more, not {getattr(self, name)}."
                )
        if not (0 <= self.adam_beta1 < 1 and 0 <= self.adam_beta2 < 1):
            raise FewShotError("adam_beta1 and adam_beta2 must be from 0 to below 1.")
        if not all(0 < share <= 1 for share in self.freeze_blocks):
            raise FewShotError(
                "freeze_blocks are shares of the steps, above 0 and up to 1."
            )
        if min(self.early_sizes, default=MIN_IMAGE_SIZE) < MIN_IMAGE_SIZE:
            raise FewShotError(f"early_sizes must each be {MIN_IMAGE_SIZE} or more.")

    def learning_rate(self, step: int, setting: str = "lr") -> float:
        """Return the value of `lr` or `muon_lr` at a step, counted from 0."""
        return getattr(self, setting) * SCHEDULES[self.schedule](self, step)

    def phase(self, step: int, full_size: int) -> Phase:
        """Return how the network is run at a step.

        The last step's images have the full size.
        """
        sizes = [*self.early_sizes, full_size]
        parts_left = (self.steps - 1 - step) * len(sizes) // self.steps
        return Phase(
            image_size=min(sizes[-1 - parts_left], full_size),
            frozen_blocks=sum(
                step >= share * self.steps for share in self.freeze_blocks
            ),
            frozen_norm=0 < self.freeze_norm_after <= step,
        )

    def validates_after(self, step: int) -> bool:
        """Return whether to validate once `step` steps are done.

        True for the last step.
        """
        return (
            step * self.validations // self.steps
            > (step - 1) * self.validations // self.steps
        )

    def sampler(self, data: ImageSet, seed: int) -> EpisodeSampler | BatchSampler:
        """Return the source of this stage's batches."""
        if self.batch_size:
            return BatchSampler(data, self.batch_size, seed)
        return EpisodeSampler(
            data, self.tasks * self.ways, self.shots, self.queries, seed
        )

    def pack(self, images: Tensor, classes: Tensor) -> Batch:
        """Wrap one step's images, of these training classes, for a method's loss."""
        if self.batch_size:
            return Batch(images, classes)
        ways = self.tasks * self.ways
        # There are only as many different turns as a class has images.
        turns = self.shots + self.queries
        return Episode(
            images,
            episode_labels(ways, self.shots, self.queries, images.device),
            ways=ways,
            shots=self.shots,
            splits=min(self.splits, turns),
            one_shot_splits=min(self.one_shot_splits, turns),
            tasks=self.tasks,
        )

"""The training step and the loop around it.

They know a method's `loss`, and no method.
"""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from ..augment import augment, shrink
from ..imageset import ImageSet, as_input
from ..losses import Terms
from ..methods import Method
from ..results import Result
from .objective import Objective
from .optimizers import make_optimizers
from .progress import Progress
from .stage import Stage

# A GPU takes this many of these steps before speed/trainer.py starts to replay one.
WARM_UP_STEPS = 3


class Trainer:
    """Trains a method for one stage, on the device that holds it."""

    def __init__(self, method: Method, stage: Stage, data: ImageSet) -> None:
        self.method = method
        self.stage = stage
        self.device = next(method.parameters()).device
        self.objective = Objective(method, stage, data).to(self.device)
        # Muon under "muon_lr", if the stage uses it, and Adam or SGD under "lr".
        self.optimizers = make_optimizers(self.objective, stage, self.device)
        self.progress = Progress()
        self.full_size = data.images.shape[1]
        self.phase = stage.phase(0, self.full_size)

    def run(
        self,
        batches: Iterable[tuple[Tensor, Tensor, Tensor]],
        validate: Callable[[], Result],
        after_step: Callable[[], None] = lambda: None,
    ) -> None:
        """Take a step on each batch, and end with the weights that validated best."""
        for images, classes, noise in batches:
            if self.progress.finished:
                break
            self.follow_schedules(self.progress.step)
            terms = self.step(images, classes, noise)
            self.progress.add_step(terms, self.stage)
            if self.progress.validation_due:
                self.progress.add_validation(validate(), self.method, self.stage)
            after_step()
        self.method.load_state_dict(self.progress.best_weights)

    def step(self, images: Tensor, classes: Tensor, noise: Tensor) -> Terms:
        """Learn from uint8 images (N, H, W, 3) of these training classes (N,).

        `noise` holds the random numbers of the augmentation.
        """
        images = shrink(as_input(images), self.phase.image_size)
        images = augment(images, self.stage.augment, noise)
        terms = self.objective(images, classes)
        self.objective.zero_grad()
        self.scaled(terms["loss"]).backward()
        self.update_weights()
        return {name: value.detach() for name, value in terms.items()}

    def scaled(self, loss: Tensor) -> Tensor:
        """Return the loss to differentiate.

        speed/trainer.py enlarges it for training in float16.
        """
        return loss

    def update_weights(self) -> None:
        """Move the weights along their gradients."""
        if self.stage.clip:
            nn.utils.clip_grad_value_(self.objective.parameters(), self.stage.clip)
        for optimizer in self.optimizers.values():
            optimizer.step()

    def follow_schedules(self, step: int) -> None:
        """Set the learning rates, the image size and the frozen layers for a step."""
        for setting, optimizer in self.optimizers.items():
            optimizer.param_groups[0]["lr"] = self.stage.learning_rate(step, setting)
        self.phase = self.stage.phase(step, self.full_size)
        self.phase.freeze(self.method)

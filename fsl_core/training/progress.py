"""How far a stage has come: its learning curve, and its best weights so far."""

import math
from dataclasses import dataclass, field

from torch import Tensor, nn

from ..errors import FewShotError
from ..losses import Terms
from ..results import Result
from .stage import SELECTION_SCORES, Stage

Point = dict[str, float]


@dataclass
class Progress:
    """`curve` has a point for each validation, and `start` one for step 0."""

    step: int = 0
    seconds: float = 0.0
    curve: list[Point] = field(default_factory=list)
    best_step: int = 0
    finished: bool = False
    start: Point = field(default_factory=dict)
    validation_due: bool = False
    validation_begun: bool = False
    best_weights: dict[str, Tensor] = field(default_factory=dict, repr=False)
    # Each term of the loss, summed over the steps since the last validation.
    sums: dict[str, Tensor] = field(default_factory=dict, repr=False)

    def add_step(self, terms: Terms, stage: Stage) -> None:
        """Count a step, and fail if training has diverged."""
        for name, value in terms.items():
            self.sums[name] = self.sums.get(name, 0) + value
        self.step += 1
        self.validation_due = stage.validates_after(self.step)
        # Reading the loss makes the host wait for a GPU, so there it is read less
        # often.
        if terms["loss"].is_cpu or self.validation_due or self.step % 50 == 0:
            self.require_finite()

    def require_finite(self) -> None:
        """Fail if a loss since the last validation was NaN or infinite."""
        if not math.isfinite(self.sums.get("loss", 0)):
            raise FewShotError(
                f"The loss turned NaN or infinite by step {self.step}. Try a lower "
                "--lr or --muon-lr, in a new folder. Earlier checkpoints are "
                "untouched."
            )

    def add_validation(self, result: Result, method: nn.Module, stage: Stage) -> None:
        """Add a point, keep the weights if they are best, and decide on stopping."""
        steps = self.step - (self.curve[-1]["step"] if self.curve else 0)
        values = {name: float(total) / steps for name, total in self.sums.items()}
        values |= {"val_accuracy": result.accuracy, "val_loss": result.loss}
        point: Point = {"step": self.step}
        point |= {name: float(f"{values[name]:.5g}") for name in sorted(values)}
        if self.step:
            self.curve.append(point)
        else:
            self.start = point
        self.sums = {}
        self.validation_due = self.validation_begun = False

        # The first weights stand last, so that they are kept only if training did harm.
        points = [*self.curve, self.start] if self.start else self.curve
        best = max(points, key=SELECTION_SCORES[stage.select_by])
        if best is point:
            self.best_step = self.step
            weights = method.state_dict().items()
            self.best_weights = {name: t.to("cpu", copy=True) for name, t in weights}
        since_best = sum(later["step"] > best["step"] for later in self.curve)
        self.finished = self.step == stage.steps or 0 < stage.patience <= since_best

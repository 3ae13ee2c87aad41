"""What a step minimises: the method's loss, and any auxiliary classification loss."""

from torch import Tensor, nn

from ..errors import FewShotError
from ..imageset import ImageSet
from ..losses import Terms
from ..methods import Method
from ..methods.pretraining import PositionClassifier
from .stage import Stage


class Objective(nn.Module):
    """A method's loss on a step, plus `class_loss` times a `PositionClassifier`'s.

    An episode only sets a few classes against each other. The classifier sets every
    position of every image against all the training classes, from the maps that the
    method computes anyway.
    """

    def __init__(self, method: Method, stage: Stage, data: ImageSet) -> None:
        super().__init__()
        self.method = method
        self.stage = stage
        self.classifier: PositionClassifier | None = None
        if stage.class_loss:
            classes = len(data.class_names)
            size = data.images.shape[1]
            self.classifier = PositionClassifier(
                method.feature_extractor(), classes, size
            )

    def forward(self, images: Tensor, classes: Tensor) -> Terms:
        """Return the terms for images (N, 3, H, W) of these training classes (N,)."""
        batch = self.stage.pack(images, classes)
        if self.classifier is None:
            return self.method.loss(batch)
        maps: list[Tensor] = []
        backbone = self.method.feature_extractor()
        with backbone.register_forward_hook(
            lambda module, inputs, output: maps.append(output)
        ):
            terms = self.method.loss(batch)
        if len(maps) != 1 or len(maps[0]) != len(images):
            raise FewShotError(
                f"{type(self.method).__name__} does not pass a whole batch through "
                "its backbone once, which the class loss needs. Pass --class-loss 0."
            )
        class_loss = self.classifier(maps[0], classes)["loss"]
        total = terms["loss"] + self.stage.class_loss * class_loss
        return terms | {"loss": total, "class_loss": class_loss}

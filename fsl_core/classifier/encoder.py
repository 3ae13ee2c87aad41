"""The model behind a classifier: how it reads a photo, and how to build it again from a
file.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import FewShotError
from ..imageset import as_input, light_on_dark
from ..methods import Method, Pretrained
from ..recipes import Recipe
from ..runner.records import RECORD, read_record
from ..samplers import task_generator
from ..system.cuda import true_float32
from ..system.devices import half_precision

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"
BATCH = 16
IF_LIGHT = "if light"


@dataclass(frozen=True)
class Encoder:
    """A method on a device.

    `plan` is plain JSON that holds its architecture and preprocessing.
    """

    method: Method
    plan: dict[str, Any]
    device: torch.device

    @classmethod
    def named(cls, model: str | Path, device: torch.device) -> "Encoder":
        """Load a run's folder, or else a timm model."""
        if (Path(model) / RECORD).exists() or Path(model).is_dir():
            record = read_record(model)
            if record.recipe.own_code:
                raise FewShotError(
                    f"{model} was trained with your own code, which a classifier's "
                    "file cannot hold. Use a run of one of the package's methods and "
                    "backbones."
                )
            method = record.load_method()
            recipe = record.recipe
            plan = {
                "recipe": recipe.to_json(),
                "classes": record["data"]["train"]["classes"],
                "size": recipe.image_size,
                # Omniglot's models are trained on light ink, whatever the paper's
                # colour.
                "invert": IF_LIGHT if recipe.data == "omniglot" else False,
            }
        else:
            method = Pretrained(str(model), head="ridge")
        if isinstance(method, Pretrained):
            plan = {
                "timm": method.blueprint,
                "size": method.input_size,
                "invert": False,
            }
        return cls(method.to(device).eval(), plan, device)

    @classmethod
    def rebuilt(
        cls, plan: dict[str, Any], weights: dict[str, Tensor], device: torch.device
    ) -> "Encoder":
        """Build a saved encoder again, with no network and no other file."""
        if "timm" in plan:
            method: Method = Pretrained.from_blueprint(plan["timm"])
        elif plan["recipe"]["method"] == "pretrained":
            raise FewShotError("A saved classifier may not name a model to download.")
        else:
            method = Recipe.from_json(plan["recipe"]).build(plan["classes"])
        method.load_state_dict(weights)
        return cls(method.to(device).eval(), plan, device)

    @torch.no_grad()
    def embed(self, pixels: list[np.ndarray]) -> Tensor:
        """Return the features, on the CPU, of uint8 pictures of the plan's size."""
        images = torch.from_numpy(np.stack(pixels))
        if self.plan["invert"]:
            images = (
                light_on_dark(images)
                if self.plan["invert"] == IF_LIGHT
                else 255 - images
            )
        with true_float32(self.device):
            return (
                self.method.embed(as_input(images.to(self.device))).cpu().contiguous()
            )

    def embed_fast(self, pixels: list[np.ndarray]) -> Tensor:
        """Return nearly `embed`'s features, in bfloat16 on a CPU that has it.

        We measured what that does to the default model's probabilities, and to no
        other's, so the others stay in float32. A GPU waits for the files anyway.
        """
        architecture = self.plan.get("timm", {}).get("architecture")
        rounded = (
            architecture == DEFAULT_MODEL.partition(".")[0]
            and self.device.type == "cpu"
            and half_precision(self.device) is not None
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=rounded):
            return self.embed(pixels).float()

    def is_same_model(self, other: "Encoder") -> bool:
        """Return whether two encoders give a photo the same features."""
        ours = self.method.state_dict()
        theirs = other.method.state_dict()
        same_shape = (
            self.plan["size"] == other.plan["size"] and ours.keys() == theirs.keys()
        )
        return same_shape and all(ours[name].equal(theirs[name]) for name in ours)

    @torch.no_grad()
    def adapt(
        self, support: Tensor, labels: Tensor, ways: int
    ) -> Callable[[Tensor], Tensor]:
        """Return a function from features (Q, ...) to scores (Q, ways), both on the
        CPU.
        """
        task = (
            support[None].to(self.device),
            labels.to(self.device),
            ways,
            [task_generator(0, 0)],
        )
        with true_float32(self.device):
            scorer = self.method.adapt(*task)

        @torch.no_grad()
        def score(features: Tensor) -> Tensor:
            with true_float32(self.device):
                parts = [
                    scorer(part[None].to(self.device))[0]
                    for part in features.split(BATCH)
                ]
            return torch.cat(parts).cpu()

        return score

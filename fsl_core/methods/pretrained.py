"""Frozen features from a network that someone else has trained."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from ..errors import FewShotError
from .base import Method, Scorer
from .simpleshot import nearest_unit_mean


class Pretrained(Method):
    """Nearest class mean on the unit features of a timm model. Nothing is trained."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: str = "resnet18.a1_in1k", input_size: int = 224) -> None:
        import timm  # It takes seconds to load, and no other method needs it.

        super().__init__()
        try:
            self.backbone = timm.create_model(model, pretrained=True, num_classes=0)
        except (OSError, RuntimeError) as error:
            raise FewShotError(
                f"Cannot load the model {model!r} ({error}). Check the name, and connect to "
                "huggingface.co once; or pass --model local-dir:FOLDER for a folder that holds "
                "its config.json and model.safetensors."
            ) from None
        config = timm.data.resolve_model_data_config(self.backbone)
        fixed = getattr(self.backbone, "pretrained_cfg", {}).get("fixed_input_size")
        self.input_size = config["input_size"][-1] if fixed else input_size
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(config[name]).view(3, 1, 1))

    def embed(self, images: Tensor) -> Tensor:
        resized = F.interpolate(images, self.input_size, mode="bilinear", antialias=True)
        # The evaluator sizes its batches for the stored images, which may be far smaller.
        pieces = ((resized - self.mean) / self.std).split(256 if images.is_cuda else 8)
        return torch.cat([self.backbone(piece) for piece in pieces])

    def adapt(
        self, support: Tensor, labels: Tensor, ways: int, generators: Sequence[Generator] = ()
    ) -> Scorer:
        return nearest_unit_mean(support, labels, ways, centre=0.0)

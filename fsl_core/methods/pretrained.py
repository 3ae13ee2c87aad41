"""Frozen features from a network that someone else has trained."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..errors import FewShotError, choose
from .base import Method, Scorer
from .simpleshot import nearest_unit_mean

# The penalty is a share of the supports' variance, so that it suits any model's
# features.
RIDGE_PENALTY = 0.3


def ridge(support: Tensor, labels: Tensor, ways: int) -> Scorer:
    """Regress one-hot labels on supports (T, S, D) in closed form.

    Every class weighs the same.
    """
    targets = F.one_hot(labels, ways).to(support.dtype)
    shares = 1 / (ways * targets.sum(0)[labels])
    centre = (shares @ support).unsqueeze(-2)
    centred = support - centre
    variance = (centred.square().sum(-1) @ shares).clamp_min(1e-6)[..., None, None]
    penalty = RIDGE_PENALTY * variance * torch.diag(1 / (len(labels) * shares))
    targets = (targets - 1 / ways).expand(*support.shape[:-1], ways)
    weights = centred.mT @ torch.linalg.solve(centred @ centred.mT + penalty, targets)
    # Regression gives values near 0 and 1, too close together for a softmax.
    return lambda queries: 10 * (queries - centre) @ weights


HEADS: dict[str, Callable[[Tensor, Tensor, int], Scorer]] = {
    "mean": partial(nearest_unit_mean, centre=0.0),
    "ridge": ridge,
}


def _timm_model(name: str, input_size: int, trained: bool) -> Any:
    import timm  # It takes seconds to load, and no other method needs it.

    # DINOv2's weights are stored for 518 pixels, which takes six times as long as 224.
    resized: dict[str, Any] = {"img_size": input_size} if "dinov2" in name else {}
    try:
        return timm.create_model(name, pretrained=trained, num_classes=0, **resized)
    except (OSError, RuntimeError, ValueError) as error:
        raise FewShotError(
            f"Cannot load the model {name!r} ({error}). Check the name, and connect "
            "to huggingface.co once. With no network, pass --model local-dir:FOLDER "
            "for a copy of its config.json and model.safetensors, or the folder of a "
            "run."
        ) from None


class Pretrained(Method):
    """A simple head on the frozen features of a timm model. Nothing is trained."""

    backbone: Any
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        model: str | nn.Module = "resnet18.a1_in1k",
        input_size: int = 224,
        head: str = "mean",
    ) -> None:
        super().__init__()
        self.head = head
        choose("head", head, HEADS)
        self.backbone = (
            _timm_model(model, input_size, True) if isinstance(model, str) else model
        )
        config = self.backbone.pretrained_cfg
        self.input_size = input_size
        if config.get("fixed_input_size"):
            patches = getattr(self.backbone, "patch_embed", None)
            self.input_size = (
                getattr(patches, "img_size", None) or config["input_size"]
            )[-1]
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(config[name]).view(3, 1, 1))

    @property
    def blueprint(self) -> dict[str, Any]:
        """What, beside the weights, is needed to build this method again."""
        architecture = self.backbone.pretrained_cfg["architecture"]
        return {
            "architecture": architecture,
            "input_size": self.input_size,
            "head": self.head,
        }

    @classmethod
    def from_blueprint(cls, blueprint: dict[str, Any]) -> "Pretrained":
        """Return the method with random weights. Nothing is downloaded."""
        import timm

        name = blueprint["architecture"]
        size = blueprint["input_size"]
        if name not in timm.list_models():
            raise FewShotError(f"timm has no architecture {name!r}. Upgrade timm.")
        return cls(_timm_model(name, size, False), size, blueprint["head"])

    def _features(self, images: Tensor) -> Tensor:
        network = self.backbone
        if not (
            hasattr(network, "get_intermediate_layers") and network.has_class_token
        ):
            return F.normalize(network(images))
        # A transformer's class token names the object. Patches and earlier blocks add
        # texture.
        last = min(4, len(network.blocks))
        blocks = network.get_intermediate_layers(
            images, last, return_prefix_tokens=True, norm=True
        )
        parts = [
            part
            for patches, prefix in blocks
            for part in (prefix[:, 0], patches.mean(1))
        ]
        return F.normalize(torch.cat([F.normalize(part) for part in parts], dim=1))

    def embed(self, images: Tensor) -> Tensor:
        resized = F.interpolate(
            images, self.input_size, mode="bilinear", antialias=True
        )
        # The evaluator sizes its batches for the stored images, which may be far
        # smaller.
        pieces = ((resized - self.mean) / self.std).split(256 if images.is_cuda else 8)
        return torch.cat([self._features(piece) for piece in pieces])

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        return HEADS[self.head](support, labels, ways)

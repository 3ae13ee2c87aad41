"""Fit a recipe's defaults, which were chosen for one network, to another."""

import copy
from dataclasses import replace

import torch

from ..errors import FewShotError
from ..imageset import ImageSet
from ..methods import Method, ProtoNet
from ..system.cuda import seeded
from ..training.objective import Objective
from ..training.phase import first_blocks
from ..training.stage import Stage
from . import own_code
from .recipe import PRETRAIN, Recipe

CLASSES = 5


def _can_freeze(method: Method, stage: Stage) -> bool:
    try:
        first_blocks(method, len(stage.freeze_blocks))
    except FewShotError:
        return False
    return True


@torch.no_grad()
def _takes_a_step(method: Method, stage: Stage, size: int, class_loss: float) -> bool:
    """Return whether the loss can be taken on the smallest batch, at this size."""
    small = Stage(1, CLASSES, 2, 1, batch_size=2 * CLASSES * bool(stage.batch_size))
    small = replace(small, class_loss=class_loss)
    classes = torch.arange(CLASSES).repeat(2 if stage.batch_size else 3)
    images = torch.rand(len(classes), 3, size, size)
    try:
        Objective(copy.deepcopy(method), small, ImageSet.from_tensors(images, classes))(
            images, classes
        )
    except (FewShotError, RuntimeError):
        return False
    return True


def suited(recipe: Recipe) -> Recipe:
    """Return the recipe less any default that its network rules out.

    What was asked for stays.
    """
    other_backbone = "backbone" in recipe.given
    if not (recipe.own_code or other_backbone):
        return recipe
    changes: dict[str, object] = {}
    with seeded(0, torch.device("cpu")):
        method = recipe.build(CLASSES)
        for stage in recipe.stages:
            prefix = f"{stage.name}." if len(recipe.stages) > 1 else ""
            part = method.stage(stage.name)
            if not _can_freeze(method, stage):
                changes[f"{prefix}freeze_blocks"] = ()
            if part is None or stage.name == PRETRAIN:
                continue
            if stage.class_loss and not _takes_a_step(
                part, stage, recipe.image_size, 1
            ):
                changes[f"{prefix}class_loss"] = 0
            early = {size for size in stage.early_sizes if size < recipe.image_size}
            if not all(_takes_a_step(part, stage, size, 0) for size in early):
                changes[f"{prefix}early_sizes"] = ()
        backbone = str(recipe.options.get("backbone"))
        new_features = backbone.startswith("timm/") or own_code.is_own(backbone)
        by_distance = issubclass(recipe.kind, ProtoNet) and recipe.has("temperature")
        if new_features and by_distance:
            with torch.no_grad():
                image = torch.zeros(1, 3, recipe.image_size, recipe.image_size)
                changes["temperature"] = method.eval().embed(image).numel() / 8
    asked = {name.rpartition(".")[2] for name in recipe.given}
    defaults = {
        name: v for name, v in changes.items() if name.rpartition(".")[2] not in asked
    }
    return replace(recipe.override(**defaults), given=recipe.given)

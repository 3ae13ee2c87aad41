"""The baselines' settings at each scale.

A function of the scale gives what a method changes in the settings of `quick` and
`standard`, which are in scales.py. One of the shots gives its published training.
"""

from .scales import CHARACTERS, Settings, shared_settings
from .shared import (
    AUGMENTATION,
    FULL_SIZE,
    ONE_SPLIT,
    epoch_steps,
    protocol,
)


def unchanged(data: str, scale: str) -> Settings:
    return {}


def closer_look(data: str, shots: int) -> Settings:
    """The one protocol under which Chen et al. 2019 train the episodic baselines."""
    steps = 60_000 if shots == 1 else 40_000
    return protocol(data, shots) | {
        "steps": steps,
        "optimizer": "adam",
        "lr": 1e-3,
        "queries": 16,
        "augment": AUGMENTATION,
    }


def _whole_tasks(data: str, scale: str) -> Settings:
    """Cut the scale's episode into whole 5-way tasks, and test on 5 ways alone."""
    settings = {"ways": shared_settings(data, scale)["ways"] // 5 * 5, "test_ways": 5}
    length = {"test_episodes": 100} if scale == "quick" else {}
    return FULL_SIZE | ONE_SPLIT | settings | length


def relation(data: str, scale: str) -> Settings:
    settings = FULL_SIZE | ONE_SPLIT
    if scale == "quick":
        return settings
    # Its cost grows with the square of the ways.
    if data in CHARACTERS:
        return settings | {"ways": 30, "queries": 2}
    return settings | {"ways": min(10, shared_settings(data, scale)["ways"])}


def gnn(data: str, scale: str) -> Settings:
    return _whole_tasks(data, scale) | {"graph_width": 24}


def maml(data: str, scale: str) -> Settings:
    # A step on the head changes a score by the rate times a feature's squared length.
    features = 32 * (shared_settings(data, scale)["image_size"] // 16) ** 2
    steps = 1 if scale == "quick" else 3
    inner: Settings = {
        "start": "zero_head",
        "inner_lr": min(0.05, 6.4 / features),
        "inner_steps": steps,
        "test_inner_steps": 3 if scale == "quick" else 6,
    }
    # Every layer is adapted to each task, so none is a fixed backbone.
    return _whole_tasks(data, scale) | inner | {"freeze_blocks": (), "class_loss": 0}


def maml_paper(data: str, shots: int) -> Settings:
    # Four tasks a step.
    return closer_look(data, shots) | {"ways": 20, "first_order": True, "clip": 10}


def transfer(data: str, scale: str) -> Settings:
    return FULL_SIZE | {"batch_size": 64 if scale == "quick" else 128, "class_loss": 0}


def transfer_paper(data: str, shots: int) -> Settings:
    steps = epoch_steps(data, epochs=200 if data == "cub" else 400, batch_size=16)
    return {"batch_size": 16, "steps": steps, "augment": AUGMENTATION}

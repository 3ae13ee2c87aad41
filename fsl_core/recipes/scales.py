"""The budgets that all methods share, so that a comparison at one scale is a fair one."""

from typing import Any

from ..data import DATA_SETS, usual_size

Settings = dict[str, Any]
SCALES = ("quick", "standard", "paper")
CHARACTERS = ("glyphs", "omniglot")
PHOTO_AUGMENTATION = ("shift", "flip", "colour")


def shared_settings(data: str, scale: str) -> Settings:
    """Return the settings of a scale before a method's own are laid over them."""
    size = usual_size(data)
    if scale == "paper":
        return {
            "image_size": size,
            "schedule": "constant",
            "test_episodes": 600,
            "val_episodes": 600,
        }
    if scale == "quick":
        settings: Settings = {
            "image_size": min(size, 32),
            "steps": 200,
            "ways": 10,
            "shots": 3,
            "queries": 3,
            "validations": 8,
            "val_episodes": 100,
            "test_episodes": 600,
        }
    elif data in CHARACTERS:
        settings = {
            "steps": 12_000 if data == "omniglot" else 2000,
            "ways": 60,
            "shots": 1,
            "queries": 1,
            "augment": ("warp",),
            "test_ways": (5, 20),
        }
    else:
        settings = {
            "steps": 3000 if size <= 32 else 1500,
            "ways": 16 if size <= 32 else 10,
            "shots": 3,
            "queries": 5,
            # On validation classes, stronger augmentation only slowed so short a run.
            "augment": ("flip",),
            "lr": 1e-3,
        }
    if data not in DATA_SETS:
        # A reader's own folder may have few classes.
        settings["ways"] = 5
    return {"image_size": size, "lr": 2e-3} | settings

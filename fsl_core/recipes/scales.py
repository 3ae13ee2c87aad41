"""The budgets that all methods share, so that a comparison at one scale is fair."""

from typing import Any

from ..data import DATA_SETS, usual_size

Settings = dict[str, Any]
SCALES = ("quick", "standard", "paper")
CHARACTERS = ("glyphs", "omniglot")

# Below the `paper` scale, every method trains this way. The speed chapter measures each
# part.
FAST: Settings = {
    "optimizer": "muon",
    "muon_lr": 0.1,
    "muon_decay": 0.05,
    "lr": 3e-3,
    "schedule": "linear",
    # Edge and colour filters are learned early, and their gradients cost the most.
    "freeze_blocks": (0.2,),
    "shots": 3,
    "queries": 3,
    "splits": 6,
    "one_shot_splits": 6,
}
QUICK: Settings = {
    "steps": 200,
    "ways": 10,
    "validations": 8,
    "val_episodes": 100,
    "test_episodes": 600,
}
HANDWRITING: Settings = {
    "steps": 2000,
    "ways": 60,
    "shots": 1,
    "queries": 1,
    "splits": 2,
    "one_shot_splits": 0,
    "augment": ("warp",),
    "test_ways": (5, 20),
}
SMALL_PHOTOS: Settings = {
    "steps": 3000,
    "ways": 20,
    "augment": ("flip",),
    "class_loss": 1.0,
}
PHOTOS: Settings = {
    "steps": 14000,
    "ways": 20,
    "augment": ("flip", "shift"),
    "early_sizes": (48, 48, 64),
    "class_loss": 1.0,
    # The longer a run, the more slowly it should forget.
    "muon_decay": 0.02,
    "freeze_blocks": (0.1,),
    "validations": 8,
}
# Fewer images are learned sooner.
FEW_PHOTOS: Settings = PHOTOS | {"steps": 2000, "muon_decay": 0.05}
# A reader's own folder may have few classes.
OWN_PHOTOS: Settings = FEW_PHOTOS | {
    "steps": 1500,
    "ways": 5,
    "queries": 5,
    "validations": 10,
}

STANDARD: dict[str, Settings] = {
    "glyphs": HANDWRITING,
    "omniglot": HANDWRITING | {"steps": 9000, "muon_decay": 0.01},
    "cifar-fs": SMALL_PHOTOS,
    "cub": FEW_PHOTOS,
}


def shared_settings(data: str, scale: str) -> Settings:
    """Return the settings of a scale before a method's own are laid over them."""
    size = usual_size(data)
    if scale == "paper":
        episodes = {"test_episodes": 600, "val_episodes": 600}
        return {"image_size": size, "schedule": "constant"} | episodes
    if scale == "quick":
        ways = {} if data in DATA_SETS else {"ways": OWN_PHOTOS["ways"]}
        return {"image_size": min(size, 32)} | FAST | QUICK | ways
    budget = STANDARD.get(data, PHOTOS) if data in DATA_SETS else OWN_PHOTOS
    return {"image_size": size} | FAST | budget

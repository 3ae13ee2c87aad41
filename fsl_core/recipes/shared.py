"""Pieces from which several methods' recipes are made."""

from ..data import usual_size
from .scales import Settings, shared_settings

# For weights that fit one image size.
FULL_SIZE: Settings = {"early_sizes": ()}
# For methods whose comparison of a query with a class costs as much as embedding it.
ONE_SPLIT: Settings = {"splits": 1, "one_shot_splits": 0}
# What Chen et al. 2019, and most code since, do to photographs.
AUGMENTATION = ("resized_crop", "colour", "flip")
TRAINING_IMAGES = {"cub": 5888, "caltech256": 15_000, "tieredimagenet": 448_000}


def is_small(data: str, scale: str) -> bool:
    """Return whether the images have at most 32 pixels a side."""
    return scale == "quick" or usual_size(data) <= 32


def shared_steps(data: str, scale: str) -> int:
    """Return how long a scale trains, before a method changes that."""
    return shared_settings(data, scale)["steps"]


def scaled_distances(data: str, scale: str, channels: int = 64) -> Settings:
    """Squared distances grow with a feature's length, and short runs are slow to shrink
    them.
    """
    size = shared_settings(data, scale)["image_size"]
    return {"temperature": channels * (size // 16) ** 2 / 8}


def protocol(data: str, shots: int) -> Settings:
    """The papers train one model for each shot count, on episodes shaped like the
    test's.
    """
    settings = {
        "shots": shots,
        "test_shots": shots,
        "test_episodes": 600,
    }
    # One of Omniglot's training classes holds a copy, and so has only 19 different
    # images.
    return settings | (
        {"test_episodes": 1000, "queries": 5} if data == "omniglot" else {}
    )


def epoch_steps(data: str, epochs: int, batch_size: int) -> int:
    """Return how many steps make so many passes over the training images."""
    return epochs * TRAINING_IMAGES.get(data, 38_400) // batch_size


def pretraining(data: str) -> Settings:
    """Meta-Baseline's length, optimiser and batch, for papers that give none of their
    own.
    """
    return {
        "pretrain.steps": epoch_steps(data, epochs=100, batch_size=128),
        "pretrain.batch_size": 128,
        "pretrain.optimizer": "sgd",
        "pretrain.lr": 0.1,
        "pretrain.weight_decay": 5e-4,
        "pretrain.schedule": "cosine",
        "pretrain.augment": ("resized_crop", "flip"),
    }

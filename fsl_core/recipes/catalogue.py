"""Each method's recipe: what it changes in the shared settings, and its paper's protocol."""

from collections.abc import Callable
from dataclasses import dataclass

from ..training import Stage
from .scales import CHARACTERS, PHOTO_AUGMENTATION, Settings


@dataclass(frozen=True)
class Entry:
    """`settings(data, scale, shots)` is laid over the scale's; `paper_data` is the paper's."""

    settings: Callable[[str, str, int], Settings]
    paper_data: tuple[str, ...]
    stages: tuple[Stage, ...] = (Stage(steps=1),)


def _as_tested(shots: int) -> Settings:
    """The papers train one model for each shot count."""
    return {"shots": shots, "test_shots": shots}


def protonet(data: str, scale: str, shots: int) -> Settings:
    if scale != "paper":
        return {}
    # The paper gives no length. In 20,000 episodes its learning rate falls a thousandfold.
    settings = _as_tested(shots) | {"steps": 20_000, "schedule": "halving", "validations": 20}
    if data in CHARACTERS:
        return settings | {"ways": 60, "queries": 5, "test_ways": (5, 20), "test_episodes": 1000}
    return settings | {"ways": 30 if shots == 1 else 20}


def baseline(data: str, scale: str, shots: int) -> Settings:
    if scale != "paper":
        return {"batch_size": 64 if scale == "quick" else 128}
    epochs, batches = (200, 5888 // 16) if data == "cub" else (400, 38_400 // 16)
    return {"batch_size": 16, "steps": epochs * batches, "augment": PHOTO_AUGMENTATION}


CATALOGUE = {
    "protonet": Entry(protonet, ("omniglot", "miniimagenet")),
    "baseline": Entry(baseline, ("miniimagenet", "cub")),
}

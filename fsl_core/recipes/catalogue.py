"""Each method's recipe: what it changes in the shared settings, and its paper's protocol.

A function here takes the data's name, the scale and the training shots.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..data import usual_size
from ..training import Stage
from .scales import CHARACTERS, PHOTO_AUGMENTATION, Settings, shared_settings

TARGETS = ("eurosat", "cropdisease", "isic", "chestx")
MINI = ("miniimagenet",)
# What CMTL and its controls share at the `standard` scale.
SMALL_RESNET: Settings = {
    "backbone": "resnet10",
    "image_size": 64,
    "validations": 5,
    "val_episodes": 100,
    "test_episodes": 100,
}


@dataclass(frozen=True)
class Entry:
    """`settings` is laid over the scale's, and `paper_data` is what the paper trained on.

    A method without `paper_data` borrows a rival's protocol, and its records never say `paper`.
    """

    settings: Callable[[str, str, int], Settings]
    paper_data: tuple[str, ...]
    stages: tuple[Stage, ...] = (Stage(steps=1),)


def _paper(data: str, shots: int, steps: int) -> Settings:
    """The papers train one model for each shot count, on episodes shaped like the test's."""
    settings = {"steps": steps, "shots": shots, "test_shots": shots, "test_episodes": 600}
    # One of Omniglot's training classes holds a copy, and so has only 19 different images.
    return settings | ({"test_episodes": 1000, "queries": 5} if data == "omniglot" else {})


def _small(data: str, scale: str) -> bool:
    return scale == "quick" or usual_size(data) <= 32


def _temperature(data: str, scale: str, channels: int = 64) -> Settings:
    """Squared distances grow with a feature's length, and short runs are slow to shrink them."""
    if scale != "standard" or data in CHARACTERS:
        return {}
    return {"temperature": channels * (usual_size(data) // 16) ** 2 / 8}


def protonet(data: str, scale: str, shots: int) -> Settings:
    if scale != "paper":
        return _temperature(data, scale)
    # The paper gives no length. In 20,000 episodes its learning rate falls a thousandfold.
    settings = _paper(data, shots, 20_000) | {"schedule": "halving"}
    if data in CHARACTERS:
        return settings | {"ways": 60, "queries": 5, "test_ways": (5, 20)}
    return settings | {"ways": 30 if shots == 1 else 20}


def fan(data: str, scale: str, shots: int) -> Settings:
    settings = {"weight_decay": 1e-4, "diagnostics": "ra"}
    if scale == "paper":
        paper = {"image_size": 84, "schedule": "cosine", "test_episodes": 2500}
        return settings | _paper(data, shots, 20_000) | paper
    return settings | {"stem_stride": 1 if scale == "standard" and _small(data, scale) else 2}


def wpnet(data: str, scale: str, shots: int) -> Settings:
    if scale == "paper":
        return _paper(data, shots, 20_000) | {"backbone": "resnet18"}
    return _temperature(data, scale)


def mmbogec(data: str, scale: str, shots: int) -> Settings:
    if scale == "paper":
        return _paper(data, shots, 40_000) | {"validations": 40, "select_by": "loss", "patience": 4}
    if scale == "quick" or not _small(data, scale):
        return {"width": 8} | _temperature(data, scale)
    length = {"steps": 6000} if data == "omniglot" else {}
    return {"width": 16} | length | _temperature(data, scale, channels=128)


def mcp(data: str, scale: str, shots: int) -> Settings:
    if scale == "paper":
        schedule = {"schedule": "halving", "halve_every": 10_000, "validations": 50}
        return _paper(data, shots, 500_000) | schedule | {"test_episodes": 3000}
    # Matching costs the square of the number of descriptors, so a third pool saves 94% of it.
    return {"pools": 3, "neighbours": 1}


def cmtl(data: str, scale: str, shots: int) -> Settings:
    both = {"transfer.batch_size": 64, "metric.ways": 5, "test_ways": 5}
    if scale == "paper":
        transfer = {"transfer.optimizer": "sgd", "transfer.lr": 0.01, "transfer.steps": 400 * 600}
        test = {"image_size": 224, "test_episodes": 2000, "targets": TARGETS}
        return (
            _paper(data, shots, 40_000) | both | transfer | test | {"augment": PHOTO_AUGMENTATION}
        )
    light = both | {"tune_blocks": 1, "graph_width": 24, "metric.shots": 3, "metric.lr": 1e-3}
    if scale == "quick":
        test = {"targets": "digits", "test_episodes": 40, "validations": 4}
        return (
            light
            | test
            | {"backbone": "conv4", "metric.shots": 1, "metric.ways": 5, "metric.steps": 300}
        )
    lengths = {"transfer.steps": 4000, "metric.steps": 2000, "targets": "eurosat"}
    return light | lengths | SMALL_RESNET | {"temperature": 512 / 8}


def _closer_look(data: str, scale: str, shots: int) -> Settings:
    """The one protocol under which Chen et al. 2019 train the episodic baselines."""
    if scale != "paper":
        return {}
    return _paper(data, shots, 60_000 if shots == 1 else 40_000) | {
        "queries": 16,
        "augment": PHOTO_AUGMENTATION,
    }


def _whole_tasks(data: str, scale: str) -> Settings:
    """Cut the scale's episode into whole 5-way tasks, and test on 5 ways alone."""
    return {"ways": shared_settings(data, scale).get("ways", 5) // 5 * 5, "test_ways": 5}


def relation(data: str, scale: str, shots: int) -> Settings:
    fewer_pairs = {"ways": 30, "queries": 2} if data in CHARACTERS and scale == "standard" else {}
    return _closer_look(data, scale, shots) | fewer_pairs


def maml(data: str, scale: str, shots: int) -> Settings:
    if scale == "paper":
        return _closer_look(data, scale, shots) | {"ways": 20, "first_order": True}
    inner = {"inner_lr": 0.1, "inner_steps": 1, "test_inner_steps": 3}
    length = {"test_episodes": 100} if scale == "quick" else {}
    return _whole_tasks(data, scale) | inner | length


def gnn(data: str, scale: str, shots: int) -> Settings:
    if scale == "paper":
        return _closer_look(data, scale, shots)
    length = {"test_episodes": 100} if scale == "quick" else {}
    return _whole_tasks(data, scale) | {"graph_width": 24} | length


def transfer(data: str, scale: str, shots: int) -> Settings:
    if scale != "paper":
        return {"batch_size": 64 if scale == "quick" else 128}
    epochs, images = (200, 5888) if data == "cub" else (400, 38_400)
    return {"batch_size": 16, "steps": epochs * images // 16, "augment": PHOTO_AUGMENTATION}


CATALOGUE = {
    "protonet": Entry(protonet, ("omniglot", *MINI)),
    "fan": Entry(fan, (*MINI, "cifar-fs", "cub", "caltech256")),
    "wpnet": Entry(wpnet, (*MINI, "cub")),
    "mmbogec": Entry(mmbogec, (*MINI, "omniglot")),
    "mcp": Entry(mcp, (*MINI, "tieredimagenet")),
    "cmtl": Entry(cmtl, MINI, (Stage(1, name="transfer"), Stage(1, name="metric"))),
    "matching": Entry(_closer_look, (*MINI, "cub")),
    "relation": Entry(relation, (*MINI, "cub")),
    "maml": Entry(maml, (*MINI, "cub")),
    "baseline": Entry(transfer, (*MINI, "cub")),
    "baseline++": Entry(transfer, (*MINI, "cub")),
    "simpleshot": Entry(transfer, ()),
    "dn4": Entry(mcp, ()),
    "gnn": Entry(gnn, ()),
    "blend": Entry(_closer_look, ()),
    "pretrained": Entry(lambda data, scale, shots: {}, (), stages=()),
}

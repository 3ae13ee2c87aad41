"""The `quick` and `standard` scales: what each method changes in the shared settings, and why.

A function here takes the data's name and the scale. A method's control is the same method with
its idea switched off, and so gets the same settings.
"""

from ..data import usual_size
from .scales import CHARACTERS, Settings, shared_settings

# For weights that fit one image size.
FULL_SIZE: Settings = {"early_sizes": ()}
# For methods whose comparison of a query with a class costs as much as embedding it.
ONE_SPLIT: Settings = {"splits": 1, "one_shot_splits": 0}
# What CMTL and its controls share at the `standard` scale.
SMALL_RESNET: Settings = {
    "backbone": "resnet10-small",
    "image_size": 64,
    "early_sizes": (),
    "class_loss": 0,
    "muon_lr": 0.05,
    "muon_decay": 0.05,
    "validations": 5,
    "val_episodes": 100,
    "test_episodes": 100,
}


def _small(data: str, scale: str) -> bool:
    return scale == "quick" or usual_size(data) <= 32


def _steps(data: str, scale: str) -> int:
    return shared_settings(data, scale)["steps"]


def _temperature(data: str, scale: str, channels: int = 64) -> Settings:
    """Squared distances grow with a feature's length, and short runs are slow to shrink them."""
    size = shared_settings(data, scale)["image_size"]
    return {"temperature": channels * (size // 16) ** 2 / 8}


def shared_only(data: str, scale: str) -> Settings:
    return {}


def protonet(data: str, scale: str) -> Settings:
    return _temperature(data, scale)


def fan(data: str, scale: str) -> Settings:
    settings = FULL_SIZE | {"weight_decay": 1e-4, "freeze_blocks": (), "diagnostics": "ra"}
    if scale == "quick":
        # On so few pixels, orthogonalising its 256-wide filters would take most of the time.
        return settings | {"optimizer": "adam"}
    # The ResNet learns slowly from a plain distance, so most of its steps are pre-training.
    steps, batch = _steps(data, scale), shared_settings(data, scale)["ways"] * 6
    return settings | {
        "stem_stride": 1 if _small(data, scale) else 2,
        "pretrain.steps": steps * 4 // 5,
        "pretrain.batch_size": min(batch, 128),
        "pretrain.lr": 0.01,
        "train.steps": steps // 5,
        "train.muon_lr": 0.02,
        "train.lr": 1e-3,
    }


def mmbogec(data: str, scale: str) -> Settings:
    if scale == "quick":
        return {"width": 8} | _temperature(data, scale)
    settings = {"width": 16} | _temperature(data, scale, channels=128)
    # A step costs four of ProtoNet's.
    return settings if data == "cifar-fs" else settings | {"steps": _steps(data, scale) // 2}


def dn4(data: str, scale: str) -> Settings:
    # Matching costs the square of the number of descriptors, so a third pool saves 94% of it.
    return ONE_SPLIT | {"pools": 3}


def cmtl(data: str, scale: str) -> Settings:
    # Tuning the last block on one draw of copies lets each task run the rest of the network once.
    tuning = {"tune_blocks": 1, "redraw": False}
    both = FULL_SIZE | ONE_SPLIT | tuning | {"transfer.batch_size": 64, "test_ways": 5}
    if scale == "quick":
        metric: Settings = {
            "metric.ways": 5,
            "metric.shots": 1,
            "metric.steps": 300,
            "graph_width": 24,
        }
        test = {"targets": "digits", "test_episodes": 40, "validations": 4}
        return both | metric | test | {"backbone": "conv4"}
    # The metric branch starts from the transfer branch's backbone, which it should only adjust.
    metric = {"metric.ways": 5, "metric.shots": 3, "metric.queries": 5, "metric.muon_lr": 0.005}
    lengths = {"transfer.steps": 4000, "metric.steps": 2000, "targets": "eurosat"}
    return both | metric | lengths | SMALL_RESNET | {"temperature": 512 / 8}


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


def gnn(data: str, scale: str) -> Settings:
    return _whole_tasks(data, scale) | {"graph_width": 24}


def transfer(data: str, scale: str) -> Settings:
    return FULL_SIZE | {"batch_size": 64 if scale == "quick" else 128, "class_loss": 0}

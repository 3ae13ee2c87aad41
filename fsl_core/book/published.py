"""Accuracies quoted from other work, in percent, at 5 ways and 1 and 5 shots."""

from typing import NamedTuple


class Quoted(NamedTuple):
    """A published pair of accuracies, and whose it is."""

    accuracy: tuple[float, float]
    source: str

    def __str__(self) -> str:
        return "{:.1f} / {:.1f}".format(*self.accuracy)


_SNELL = "Snell et al. 2017"
_BERTINETTO = "Bertinetto et al. 2019"
_CHEN = "Chen et al. 2019"
_RESNET12 = Quoted((62.39, 80.53), "FEAT's pre-trained ResNet-12 ProtoNet")
_PROTONET = Quoted((49.42, 68.20), _SNELL)
# MCP without its students is DN4.
_DN4 = Quoted((51.24, 71.02), "DN4, as quoted by Li et al. 2020")

# What each control should reach, by its model and setting.
PUBLISHED: dict[tuple[str, str], Quoted] = {
    ("protonet", "omniglot"): Quoted((98.8, 99.7), _SNELL),
    ("protonet", "omniglot-paper"): Quoted((98.8, 99.7), _SNELL),
    ("protonet", "cifar-fs"): Quoted((55.5, 72.0), _BERTINETTO),
    ("protonet", "cub"): Quoted((51.31, 70.77), _CHEN),
    ("protonet", "miniimagenet"): _PROTONET,
    ("protonet-ra", "miniimagenet-paper"): _PROTONET,
    ("wpnet-control", "miniimagenet-paper"): _RESNET12,
    ("wpnet-control", "miniimagenet-reduced"): _RESNET12,
    ("mcp-control", "miniimagenet"): _DN4,
    ("mcp-control", "miniimagenet-paper"): _DN4,
    ("mcp-control", "miniimagenet-reduced"): _DN4,
    ("matching", "miniimagenet"): Quoted((48.14, 63.48), _CHEN),
    ("relation", "miniimagenet"): Quoted((49.31, 66.60), _CHEN),
    ("maml", "miniimagenet"): Quoted((46.47, 62.71), _CHEN),
    ("matching", "cub"): Quoted((61.16, 72.86), _CHEN),
    ("relation", "cub"): Quoted((62.45, 76.11), _CHEN),
    ("maml", "cub"): Quoted((55.92, 72.09), _CHEN),
    ("relation", "cifar-fs"): Quoted((55.0, 69.3), _BERTINETTO),
    ("maml", "cifar-fs"): Quoted((58.9, 71.5), _BERTINETTO),
}

# The benchmarks, as the literature spells them.
DATA_NAMES = {
    "cifar-fs": "CIFAR-FS",
    "cub": "CUB",
    "miniimagenet": "miniImageNet",
    "omniglot": "Omniglot",
    "tieredimagenet": "tieredImageNet",
}

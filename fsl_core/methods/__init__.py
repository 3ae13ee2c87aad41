"""One file a method. `METHODS` names those that `fsl run` knows."""

from .base import Method, Scorer
from .baseline import Baseline
from .protonet import ProtoNet, class_means

METHODS: dict[str, type[Method]] = {
    "protonet": ProtoNet,
    "baseline": Baseline,
}

__all__ = ["METHODS", "Baseline", "Method", "ProtoNet", "Scorer", "class_means"]

"""The experiments that the book reports, most valuable first."""

from dataclasses import dataclass, field
from typing import Any

from .recipes import Recipe, make_recipe


@dataclass(frozen=True)
class Experiment:
    """One recorded run. `weights` marks the headline runs, whose weights are kept too."""

    name: str
    method: str
    data: str
    scale: str = "standard"
    overrides: dict[str, Any] = field(default_factory=dict)
    weights: bool = False

    @property
    def recipe(self) -> Recipe:
        """The full settings."""
        return make_recipe(self.method, self.data, self.scale, **self.overrides)


EXPERIMENTS = [
    Experiment(
        "protonet-miniimagenet-paper-1shot", "protonet", "miniimagenet", "paper", {"shots": 1}, True
    ),
    Experiment(
        "protonet-miniimagenet-paper-5shot", "protonet", "miniimagenet", "paper", {"shots": 5}, True
    ),
    Experiment("protonet-omniglot", "protonet", "omniglot", weights=True),
    Experiment("protonet-cifar-fs", "protonet", "cifar-fs", weights=True),
    Experiment("baseline-cifar-fs", "baseline", "cifar-fs"),
]

"""Few-shot image classification: files -> tensor -> episodes -> method -> scores -> record."""

from typing import TYPE_CHECKING, Any

from .data import ImageSet, as_input, load
from .errors import FewShotError, OutOfTime
from .evaluation import Evaluator, evaluate
from .methods import Method
from .provenance import VERSION as __version__
from .recipes import Recipe, make_recipe
from .records import Record, read_record, recorded
from .results import Protocol, Result, paired_difference
from .runs import Run, run
from .samplers import Episode, EpisodeSampler
from .training import Stage, train

if TYPE_CHECKING:
    from .classifier import FewShotClassifier

__all__ = [
    "Episode",
    "EpisodeSampler",
    "Evaluator",
    "FewShotClassifier",
    "FewShotError",
    "ImageSet",
    "Method",
    "OutOfTime",
    "Protocol",
    "Recipe",
    "Record",
    "Result",
    "Run",
    "Stage",
    "__version__",
    "as_input",
    "evaluate",
    "load",
    "make_recipe",
    "paired_difference",
    "read_record",
    "recorded",
    "run",
    "train",
]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to load, and training does not need it.
    if name == "FewShotClassifier":
        from .classifier import FewShotClassifier

        return FewShotClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

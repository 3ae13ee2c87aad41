"""Few-shot image classification: files -> episodes -> method -> scores -> record."""

from typing import TYPE_CHECKING, Any

from .data import load
from .errors import FewShotError, OutOfTime
from .imageset import ImageSet, as_input
from .jobs.evaluator import Evaluator, evaluate
from .jobs.training import train
from .methods import Method
from .recipes import Recipe, make_recipe
from .results import Protocol, Result, paired_difference
from .runner.comparison import Comparison, compare
from .runner.pipeline import Run, run
from .runner.records import Record, read_record, recorded
from .samplers import Episode, EpisodeSampler, TaskSampler
from .system.provenance import VERSION as __version__
from .training.stage import Stage

if TYPE_CHECKING:
    from .classifier import FewShotClassifier

__all__ = [
    "Comparison",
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
    "TaskSampler",
    "__version__",
    "as_input",
    "compare",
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

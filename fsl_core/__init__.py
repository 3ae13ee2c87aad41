"""Few-shot image classification: files -> tensor -> episodes -> method -> scores -> record."""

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

__all__ = [
    "Episode",
    "EpisodeSampler",
    "Evaluator",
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

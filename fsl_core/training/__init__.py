"""Train any method, resumably."""

from .checkpoint import Progress
from .loop import train
from .stage import Stage

__all__ = ["Progress", "Stage", "train"]

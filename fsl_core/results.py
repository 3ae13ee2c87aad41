"""A measured accuracy with its interval, and the paired difference of two."""

import base64
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .errors import FewShotError


class Estimate(NamedTuple):
    """A mean and the half-width of its 95% interval, both as fractions of 1."""

    mean: float
    ci95: float

    def __str__(self) -> str:
        return f"{100 * self.mean:.2f} ± {100 * self.ci95:.2f}"


def mean_and_interval(values: np.ndarray) -> Estimate:
    """Return the mean of independent values, one an episode, ± 1.96 standard errors."""
    standard_error = values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(float(values.mean()), float(1.96 * standard_error))


@dataclass(frozen=True)
class Protocol:
    """Which episodes a method is scored on."""

    ways: int = 5
    shots: int = 1
    queries: int = 15
    episodes: int = 600
    seed: int = 0

    def __post_init__(self) -> None:
        if self.episodes < 2:
            raise FewShotError(
                f"An interval needs at least 2 episodes, not {self.episodes}."
            )


@dataclass(frozen=True, eq=False)
class Result:
    """How many queries a method got right in each episode, and its mean loss."""

    data: str
    data_hash: str
    variant: str
    protocol: Protocol
    episodes_hash: str
    loss: float
    correct: np.ndarray = field(repr=False)

    @property
    def per_episode(self) -> np.ndarray:
        """Each episode's accuracy."""
        return self.correct / (self.protocol.ways * self.protocol.queries)

    @property
    def estimate(self) -> Estimate:
        """The mean accuracy with its 95% interval."""
        return mean_and_interval(self.per_episode)

    @property
    def accuracy(self) -> float:
        """The mean accuracy, as a fraction of 1."""
        return self.estimate.mean

    def __str__(self) -> str:
        variant = "" if self.variant == "default" else f" ({self.variant})"
        return (
            f"{self.data}, {self.protocol.ways}-way "
            f"{self.protocol.shots}-shot{variant}: {self.estimate}% over "
            f"{self.protocol.episodes} episodes"
        )

    def to_json(self) -> dict[str, Any]:
        """Return the form stored in a record.

        The counts are packed to keep records small.
        """
        packed = zlib.compress(self.correct.astype("<u4").tobytes(), 9)
        return {
            "data": self.data,
            "variant": self.variant,
            **asdict(self.protocol),
            "accuracy": self.accuracy,
            "ci95": self.estimate.ci95,
            "loss": self.loss,
            "data_hash": self.data_hash,
            "episodes_hash": self.episodes_hash,
            "correct": base64.b64encode(packed).decode(),
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Result":
        """Read what `to_json` wrote."""
        correct = np.frombuffer(
            zlib.decompress(base64.b64decode(entry["correct"])), "<u4"
        )
        protocol = Protocol(**{name: entry[name] for name in asdict(Protocol())})
        names = ("data", "data_hash", "variant", "episodes_hash", "loss")
        return cls(
            protocol=protocol,
            correct=correct.astype(int),
            **{n: entry[n] for n in names},
        )


def paired_difference(first: Result, second: Result) -> Estimate:
    """Return how far `first` is ahead of `second`, measured episode by episode."""
    if first.episodes_hash != second.episodes_hash:
        raise FewShotError(
            "These results come from different episodes, so they cannot be paired. "
            "Evaluate both on the same images, with the same ways, shots, queries, "
            "episode count and seed."
        )
    return mean_and_interval(first.per_episode - second.per_episode)

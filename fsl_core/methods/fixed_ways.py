"""What MAML and the GNN share: weights that fix the number of ways."""

from dataclasses import replace

from ..errors import FewShotError
from ..losses import Terms
from ..samplers import Episode
from .base import Method


class FixedWays(Method):
    """A method built for `task_ways` classes, which need not treat them symmetrically.

    A training episode with a multiple of that many ways is cut into several tasks,
    which makes the batch of tasks that these methods train on.
    """

    task_ways: int

    def require_ways(self, ways: int) -> None:
        if ways != self.task_ways:
            raise FewShotError(
                f"This {type(self).__name__} is tied to {self.task_ways} ways and "
                f"cannot score {ways}. Use {self.task_ways}, or train one with "
                f"--task-ways {ways}."
            )

    def loss(self, episode: Episode) -> Terms:
        tasks, spare = divmod(episode.ways, self.task_ways)
        if spare:
            raise FewShotError(
                f"--ways must be a multiple of {self.task_ways}, not {episode.ways}."
            )
        return super().loss(replace(episode, tasks=tasks))

"""Draw episodes and plain batches as rows of an `ImageSet`.

Draw number i depends on the seed and on i alone. A run can therefore resume anywhere, and the
first 600 of 2,000 test episodes are the 600 of a shorter test.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .data import ImageSet, as_input
from .errors import FewShotError

EPISODES, BATCHES, AUGMENTATION, TASKS, DIAGNOSTICS, QUERY_ORDER = range(6)


def uniform(seed: int, stream: int, start: int, count: int, width: int) -> np.ndarray:
    """Return rows `start` to `start + count` of an endless table of uniform numbers in [0, 1).

    NumPy promises that a bit generator's raw output never changes, unlike its distributions.
    """
    bits = np.random.PCG64([seed, stream]).advance(start * width).random_raw((count, width))
    return (bits >> 11) * 2.0**-53


def without_replacement(noise: np.ndarray, sizes: np.ndarray | int) -> np.ndarray:
    """Turn uniform numbers (..., k) into k distinct integers below `sizes`, in random order."""
    count = noise.shape[-1]
    # Pick j is a position among those still free; the loop then steps over the taken ones.
    picks = (noise * (sizes - np.arange(count))).astype(np.int64)
    for j in reversed(range(count - 1)):
        picks[..., j + 1 :] += picks[..., j + 1 :] >= picks[..., j, None]
    return picks


def task_generator(seed: int, episode: int) -> torch.Generator:
    """Return the CPU generator from which a method takes any randomness for one test task."""
    state = np.random.SeedSequence([seed, TASKS, episode]).generate_state(1)
    return torch.Generator().manual_seed(int(state[0]))


@dataclass(frozen=True)
class Batch:
    """Images (N, 3, H, W) in [0, 1] with their classes (N,)."""

    images: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Tasks:
    """T tasks of `ways` classes, which share their supports' `labels` and their queries' `truth`.

    Shapes: support (T, S, ...), queries (T, Q, ...), labels (S,) and truth (Q,).
    """

    support: Tensor
    queries: Tensor
    labels: Tensor
    truth: Tensor
    ways: int


@dataclass(frozen=True)
class Episode(Batch):
    """A batch that is one task: supports, then queries, each in class order, labelled from 0.

    Training can get several tasks out of one episode: its classes are dealt into `tasks` groups,
    and each group's images are divided into supports and queries in `splits` ways, and in
    `one_shot_splits` more that give each class a single support.
    """

    ways: int
    shots: int
    splits: int = 1
    one_shot_splits: int = 0
    tasks: int = 1

    def split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Cut anything with one row an image into its support part and its query part."""
        return values[: self.ways * self.shots], values[self.ways * self.shots :]

    def as_tasks(self, features: Tensor) -> Tasks:
        """Arrange the images' features (N, ...) as one task for each split of each group."""
        support, queries = self.split(features)
        splits = self.splits + self.one_shot_splits
        if splits > 1:
            support, queries = self._take_turns(support, queries)
        count = splits * self.tasks
        # Every group is labelled as the first one is.
        labels, truth = (part[: len(part) // self.tasks] for part in self.split(self.labels))
        return Tasks(
            support.unflatten(0, (count, -1)),
            queries.unflatten(0, (count, -1)),
            labels,
            truth,
            self.ways // self.tasks,
        )

    def _take_turns(self, support: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Let each class's images take turns as its supports, and join the turns end to end."""
        parts = [part.unflatten(0, (self.ways, -1)) for part in (support, queries)]
        by_class = torch.cat(parts, dim=1)  # (ways, shots + queries, ...)
        supports, query_sets = [], []
        for count, one_shot in ((self.splits, False), (self.one_shot_splits, True)):
            for turn in range(count):
                turned = by_class.roll(-(turn * by_class.shape[1] // count), dims=1)
                chosen = turned[:, : self.shots]
                if one_shot:
                    # Copies of one support have that support as their mean, and keep the shape.
                    chosen = chosen[:, :1].expand_as(chosen)
                supports.append(chosen.flatten(0, 1))
                query_sets.append(turned[:, self.shots :].flatten(0, 1))
        return torch.cat(supports), torch.cat(query_sets)


def episode_labels(
    ways: int, shots: int, queries: int, device: torch.device | str = "cpu"
) -> Tensor:
    """Return the labels of an episode's supports and then its queries."""
    return torch.cat([torch.arange(ways * n, device=device) // n for n in (shots, queries)])


class EpisodeSampler:
    """Draws `ways` classes, then `shots + queries` different images of each."""

    def __init__(self, data: ImageSet, ways: int, shots: int, queries: int, seed: int = 0) -> None:
        self.data, self.ways, self.shots, self.queries, self.seed = data, ways, shots, queries, seed
        self._check()
        self.labels = episode_labels(ways, shots, queries)

    def _check(self) -> None:
        data, needed = self.data, self.shots + self.queries
        if self.ways < 2 or min(self.shots, self.queries) < 1 or self.seed < 0:
            raise FewShotError(
                "An episode needs at least 2 ways, 1 shot, 1 query and a seed of 0 or more, not "
                f"{self.ways}, {self.shots}, {self.queries} and {self.seed}."
            )
        if len(data.class_names) < 2:
            found = f"only the class {data.class_names[0]!r}" if data.class_names else "no class"
            raise FewShotError(
                f"{data.name} ({data.split}) has {found}, and an episode needs two. Put each "
                "class's photos in a folder of its own."
            )
        if self.ways > len(data.class_names):
            raise FewShotError(
                f"{data.name} ({data.split}) has {len(data.class_names)} classes, too few for "
                f"{self.ways}-way episodes. Add classes, or use at most "
                f"{len(data.class_names)} ways."
            )
        size, name = min(zip(data.class_sizes.tolist(), data.class_names, strict=True))
        if size < needed:
            raise FewShotError(
                f"The class {name!r} of {data.name} ({data.split}) has {size} distinct images, but "
                f"{self.shots} shots and {self.queries} queries need {needed}. Add images"
                + (f", or keep shots + queries at {size} or less." if size > 1 else ".")
            )

    def draw(self, start: int, count: int) -> tuple[Tensor, Tensor]:
        """Return the rows and the labels of `count` episodes, each (count, images an episode)."""
        per_class = 1 + self.shots + self.queries
        noise = uniform(self.seed, EPISODES, start, count, self.ways * per_class)
        noise = noise.reshape(count, self.ways, per_class)
        classes = without_replacement(noise[..., 0], len(self.data.class_names))[..., None]
        members = without_replacement(noise[..., 1:], self.data.class_sizes[classes])
        rows = torch.from_numpy(self.data.class_starts[classes] + members)
        support, queries = rows.split([self.shots, self.queries], dim=2)
        return torch.cat([support.flatten(1), queries.flatten(1)], 1), self.labels.expand(count, -1)

    def query_order(self, start: int, count: int) -> Tensor:
        """Return a shuffle of each episode's queries, whose place then says nothing of a class."""
        width = self.ways * self.queries
        return torch.from_numpy(uniform(self.seed, QUERY_ORDER, start, count, width).argsort())

    def pack(self, images: Tensor, labels: Tensor) -> Episode:
        """Wrap one draw's images and labels for a method's loss."""
        return Episode(images, labels, self.ways, self.shots)

    def __getitem__(self, index: int) -> Episode:
        """Return episode number `index`, ready for a network."""
        rows, labels = self.draw(index, 1)
        return self.pack(as_input(self.data.images[rows[0]]), labels[0])


class BatchSampler:
    """Draws plain labelled batches, from a new shuffle of all images in each epoch."""

    def __init__(self, data: ImageSet, batch_size: int, seed: int = 0) -> None:
        if not 2 <= batch_size <= len(data):
            raise FewShotError(
                f"A batch of {data.name} ({data.split}) holds from 2 to {len(data)} images, not "
                f"{batch_size}."
            )
        self.data, self.batch_size, self.seed = data, batch_size, seed

    def draw(self, start: int, count: int) -> tuple[Tensor, Tensor]:
        """Return the rows and the labels of `count` batches, each (count, batch_size)."""
        per_epoch = len(self.data) // self.batch_size
        first, last = start // per_epoch, (start + count - 1) // per_epoch
        shuffles = uniform(self.seed, BATCHES, first, last - first + 1, len(self.data)).argsort()
        batches = shuffles[:, : per_epoch * self.batch_size].reshape(-1, self.batch_size)
        rows = torch.from_numpy(batches[start % per_epoch :][:count])
        return rows, self.data.labels[rows]

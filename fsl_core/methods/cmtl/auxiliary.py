"""Make an auxiliary task from a support set, and fine-tune a copy of a method on it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ...augment import NOISE_WIDTH, TRANSFORMS
from ...backbones import batch_norms
from ...errors import FewShotError, choose
from ..base import Method, Scorer

# The paper's thresholds are 0.5 and 0.8. Its "crop" may mean erasing, and its "colour"
# a shuffle. Read as cutting the unit interval in three, they give each image one
# transform:
SHARES = {"gamma": 0.5, "crop": 0.3, "erase": 0.3, "colour": 0.2, "shuffle": 0.2}
# Read as probabilities, they give each transform its own coin toss:
CHANCES = {"gamma": 0.5, "crop": 0.5, "erase": 0.5, "colour": 0.8, "shuffle": 0.8}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
}


def uniform_noise(images: Tensor, generator: Generator) -> Tensor:
    return (2 * torch.rand(len(images), NOISE_WIDTH, generator=generator) - 1).to(
        images
    )


def one_transform(
    images: Tensor, transforms: Sequence[str], generator: Generator
) -> Tensor:
    """Change each image by one of the transforms."""
    shares = torch.tensor([SHARES[name] for name in transforms])
    kinds = torch.multinomial(
        shares, len(images), replacement=True, generator=generator
    )
    noise = uniform_noise(images, generator)
    candidates = torch.stack([TRANSFORMS[name](images, noise) for name in transforms])
    return candidates[kinds, torch.arange(len(images))]


def coin_tosses(
    images: Tensor, transforms: Sequence[str], generator: Generator
) -> Tensor:
    """Apply each transform, in turn, to the images that win its toss."""
    for name in transforms:
        chosen = torch.rand(len(images), 1, 1, 1, generator=generator) < CHANCES[name]
        changed = TRANSFORMS[name](images, uniform_noise(images, generator))
        images = torch.where(chosen.to(images.device), changed, images)
    return images


MIXINGS = {"tosses": coin_tosses, "one": one_transform}


def auxiliary_queries(
    support: Tensor,
    labels: Tensor,
    transforms: Sequence[str],
    count: int,
    generator: Generator,
    mixing: str = "one",
) -> tuple[Tensor, Tensor]:
    """Return `count` changed copies of the supports (S, 3, H, W), with their labels."""
    sources = torch.randperm(len(support), generator=generator)[
        torch.arange(count) % len(support)
    ]
    return MIXINGS[mixing](support[sources], transforms, generator), labels[sources]


@contextmanager
def storing_statistics(network: nn.Module) -> Iterator[None]:
    """Have batch norm keep the statistics of the batch that the network sees now.

    Afterwards it uses those for every image, so each query is scored alone.
    """
    for norm in batch_norms(network):
        norm.momentum = 1.0
    network.train()
    with torch.no_grad():
        yield
    network.eval()


@dataclass(frozen=True)
class FineTuning:
    """How a metric method is tuned to one task.

    `blocks` counts back from the backbone's end. With `norm` "task", every batch norm
    takes its statistics from the supports and their changed copies, and never from a
    real query. With "backbone" only the backbone's do, and with "stored" all keep the
    statistics of training.
    """

    transforms: tuple[str, ...]
    images: int
    steps: int
    blocks: int
    optimizer: str
    lr: float
    redraw: bool
    norm: str = "stored"
    mixing: str = "one"

    def __post_init__(self) -> None:
        choose("tune_optimizer", self.optimizer, OPTIMIZERS)
        choose("tune_norm", self.norm, dict.fromkeys(("task", "backbone", "stored")))
        choose("mixing", self.mixing, MIXINGS)
        for name in self.transforms:
            choose("transform", name, SHARES)
        if min(self.images, self.blocks) < 1 or self.lr < 0:
            raise FewShotError(
                "tune_images and tune_blocks must be 1 or more, and tune_lr 0 or more."
            )

    def cut(self, method: Method) -> tuple[nn.Module, Method]:
        """Return the backbone's untouched front, and a copy of the method's rest."""
        layers = list(method.backbone.children())
        learning = [i for i, layer in enumerate(layers) if list(layer.parameters())]
        cut = learning[-min(self.blocks, len(learning))]
        kind = type(method.backbone)
        tail = kind(*copy.deepcopy(layers[cut:]))
        # The memo puts the tail in the backbone's place, so the front is not copied.
        return kind(*layers[:cut]), copy.deepcopy(method, {id(method.backbone): tail})

    def __call__(
        self,
        method: Method,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generator: Generator,
    ) -> tuple[nn.Module, Scorer]:
        """Tune a copy of `method` on one task's support images (S, 3, H, W).

        Returns the front of its backbone, and a scorer of what that makes of queries.
        """
        front, tuned = self.cut(method)
        optimizer = OPTIMIZERS[self.optimizer](
            tuned.parameters(), lr=self.lr, fused=True
        )

        def draw() -> tuple[Tensor, Tensor]:
            return auxiliary_queries(
                support, labels, self.transforms, self.images, generator, self.mixing
            )

        def auxiliary_scores(maps: Tensor) -> Tensor:
            features = tuned.embed(maps)[None]
            own, queries = features.split([len(support), self.images], dim=1)
            return tuned.adapt(own, labels, ways)(queries)[0]

        adapts_norm = self.norm != "stored" and self.steps > 0
        adapted = tuned if self.norm == "task" else tuned.backbone
        if adapts_norm:
            front = copy.deepcopy(front)
        copies, truth = draw()
        with storing_statistics(front) if adapts_norm else torch.no_grad():
            maps = front(torch.cat([support, copies]))
        support_maps = maps[: len(support)]

        tuned.eval()
        adapted.train(adapts_norm)
        for step in range(self.steps):
            if step > 0 and self.redraw:
                copies, truth = draw()
                with torch.no_grad():
                    maps = torch.cat([support_maps, front(copies)])
            with torch.enable_grad():
                F.cross_entropy(auxiliary_scores(maps), truth).backward()
            optimizer.step()
            optimizer.zero_grad()
        if adapts_norm:
            with storing_statistics(adapted):
                auxiliary_scores(maps)
        score = tuned.adapt(tuned.embed(support_maps)[None], labels, ways)
        return front, lambda query_maps: score(tuned.embed(query_maps)[None])[0]

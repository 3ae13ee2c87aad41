"""Make an auxiliary task out of a support set, and fine-tune a copy of a method on it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ...augment import NOISE_WIDTH, TRANSFORMS
from ...errors import FewShotError, choose
from ..base import Method, Scorer

# The paper's thresholds 0.5 and 0.8, read as cutting the unit interval in three.
SHARES = {"gamma": 0.5, "crop": 0.3, "colour": 0.2}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
}


def auxiliary_queries(
    support: Tensor, labels: Tensor, transforms: Sequence[str], count: int, generator: Generator
) -> tuple[Tensor, Tensor]:
    """Return `count` changed copies of the support images (S, 3, H, W), with their labels."""
    sources = torch.randperm(len(support), generator=generator)[torch.arange(count) % len(support)]
    shares = torch.tensor([SHARES[name] for name in transforms])
    kinds = torch.multinomial(shares, count, replacement=True, generator=generator)
    noise = (2 * torch.rand(count, NOISE_WIDTH, generator=generator) - 1).to(support)
    candidates = torch.stack([TRANSFORMS[name](support[sources], noise) for name in transforms])
    return candidates[kinds, torch.arange(count)], labels[sources]


@dataclass(frozen=True)
class FineTuning:
    """How a metric method is tuned to one task. `blocks` counts back from the backbone's end."""

    transforms: tuple[str, ...]
    images: int
    steps: int
    blocks: int
    optimizer: str
    lr: float
    redraw: bool

    def __post_init__(self) -> None:
        choose("tune_optimizer", self.optimizer, OPTIMIZERS)
        for name in self.transforms:
            choose("transform", name, SHARES)
        if min(self.images, self.blocks) < 1 or self.lr < 0:
            raise FewShotError(
                "tune_images and tune_blocks must be 1 or more, and tune_lr 0 or more."
            )

    def __call__(
        self, method: Method, support: Tensor, labels: Tensor, ways: int, generator: Generator
    ) -> Scorer:
        """Tune a copy of `method` on one task's support images; return a scorer of images."""
        frozen, tuned = _cut(method, self.blocks)
        optimizer = OPTIMIZERS[self.optimizer](tuned.parameters(), lr=self.lr, fused=True)
        for step in range(self.steps):
            if step == 0 or self.redraw:
                new, truth = auxiliary_queries(
                    support, labels, self.transforms, self.images, generator
                )
                with torch.no_grad():
                    inputs = frozen(torch.cat([support, new]))
            with torch.enable_grad():
                features, queries = tuned.embed(inputs)[None].split([len(support), self.images], 1)
                loss = F.cross_entropy(tuned.adapt(features, labels, ways)(queries)[0], truth)
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        score = tuned.adapt(tuned.embed(frozen(support))[None], labels, ways)
        return lambda queries: score(tuned.embed(frozen(queries))[None])[0]


def _cut(method: Method, blocks: int) -> tuple[nn.Module, Method]:
    """Return the backbone's untouched front, and a copy of the rest of the method."""
    layers = list(method.backbone.children())
    learning = [number for number, layer in enumerate(layers) if list(layer.parameters())]
    cut, kind = learning[-min(blocks, len(learning))], type(method.backbone)
    # The memo puts the tail in the backbone's place, so that the front is not copied.
    tail = kind(*copy.deepcopy(layers[cut:]))
    # In eval mode, batch norm keeps the statistics that it was trained with.
    return kind(*layers[:cut]), copy.deepcopy(method, {id(method.backbone): tail}).eval()

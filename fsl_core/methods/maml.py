"""MAML (Finn, Abbeel and Levine 2017): learn weights that a few steps can adapt."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.func import grad, vmap

from ..errors import choose
from ..folding import patch_moments
from .base import Scorer
from .fixed_ways import FixedWays

Weights = dict[str, Tensor]
HEAD = ("head", "bias")
# `vmap` reorders every map to batch the tasks. On a CPU that pays only if a task's
# supports have no more pixels than this.
MOST_BATCHED_PIXELS = 10 * 32 * 32


class Supports:
    """What normalising needs to know of the supports, which come first in a batch."""

    def __init__(self, images: Tensor) -> None:
        self.count = len(images)
        self.patch_mean, self.patch_covariance = patch_moments(images)

    def of(self, maps: Tensor) -> Tensor:
        """Return the supports' part of a batch."""
        # Even a slice of everything is copied in the backward pass.
        return maps if len(maps) == self.count else maps[: self.count]


def first_block(weights: Weights, images: Tensor, supports: Supports) -> Tensor:
    """Return `block` for block 0, with the norm folded into its filters.

    Differentiating a norm twice, on the largest map, took half of a step.
    """
    filters = weights["conv0"]
    rows = filters.flatten(1)
    variance = (rows @ supports.patch_covariance * rows).sum(1).clamp_min(0)
    gain = weights["scale0"].flatten() * (variance + 1e-5).rsqrt()
    shift = weights["shift0"].flatten() - gain * (rows @ supports.patch_mean)
    x = F.conv2d(images, filters * gain[:, None, None, None], padding=1)
    # A shift commutes with the pool, and after it there is a quarter as much to add.
    return (F.max_pool2d(x, 2) + shift[:, None, None]).relu()


def block(weights: Weights, i: int, maps: Tensor, supports: Supports) -> Tensor:
    """Convolve, batch-normalise by the supports alone, pool and rectify.

    The usual code normalises queries with their own batch's statistics, which lets each
    query's score depend on the others.
    """
    x = F.conv2d(maps, weights[f"conv{i}"], padding=1)
    # F.batch_norm is faster, but under `vmap` its second derivative is wrong.
    mean = supports.of(x).mean((0, 2, 3), keepdim=True)
    variance = (supports.of(x) - mean).square().mean((0, 2, 3), keepdim=True)
    gain = weights[f"scale{i}"] * (variance + 1e-5).rsqrt()
    x = torch.addcmul(weights[f"shift{i}"] - mean * gain, x, gain)
    return F.max_pool2d(x, 2).relu()


def feature_maps(weights: Weights, images: Tensor, supports: Supports) -> Tensor:
    """Run Conv4, normalising all images by the supports among them."""
    x = first_block(weights, images, supports)
    for i in (1, 2, 3):
        x = block(weights, i, x, supports)
    return x


def network(weights: Weights, images: Tensor, supports: Supports) -> Tensor:
    """Run Conv4 and a linear head."""
    features = feature_maps(weights, images, supports).flatten(1)
    return features @ weights["head"].T + weights["bias"]


def query_scores(weights: Weights, support: Tensor, queries: Tensor) -> Tensor:
    """Return the logits (Q, ways) of one task's queries."""
    images = torch.cat([support, queries])
    return network(weights, images, Supports(support))[len(support) :]


class Convolutions(nn.Module):
    """MAML's weights without its head, as a network that normalises a batch alone."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        shared = {name: w for name, w in weights.items() if name not in HEAD}
        self.weights = nn.ParameterDict(shared)

    def forward(self, images: Tensor) -> Tensor:
        return feature_maps(dict(self.weights.items()), images, Supports(images))


class MAML(FixedWays):
    """Adapts all its weights to each task by gradient descent on the supports."""

    replayable = True

    def __init__(
        self,
        image_size: int,
        task_ways: int = 5,
        width: int = 32,
        inner_lr: float = 0.01,
        inner_steps: int = 5,
        test_inner_steps: int = 10,
        first_order: bool = False,
        start: str = "xavier",
    ) -> None:
        super().__init__()
        self.task_ways = task_ways
        self.inner_lr = inner_lr
        self.first_order = first_order
        self.inner_steps = inner_steps
        self.test_inner_steps = test_inner_steps
        head = nn.Linear(width * (image_size // 16) ** 2, task_ways)
        self.weights = nn.ParameterDict({"head": head.weight, "bias": head.bias})
        for i in range(4):
            self.weights[f"conv{i}"] = nn.Conv2d(width if i else 3, width, 3).weight
            self.weights[f"scale{i}"] = torch.ones(width, 1, 1)
            self.weights[f"shift{i}"] = torch.zeros(width, 1, 1)
        choose("start", start, dict.fromkeys(("uniform", "xavier", "zero_head")))
        if start != "uniform":
            for name in ("head", "conv0", "conv1", "conv2", "conv3"):
                nn.init.xavier_uniform_(self.weights[name])
            nn.init.zeros_(self.weights["bias"])
        if start == "zero_head":
            # Labels are dealt at random, so a head's initial preferences are only
            # noise.
            nn.init.zeros_(self.weights["head"])

    def feature_extractor(self) -> nn.Module:
        return Convolutions(dict(self.weights.items()))

    def embed(self, images: Tensor) -> Tensor:
        """Every layer changes with the task, so nothing can be computed ahead."""
        return images

    def inner_loop(self, support: Tensor, labels: Tensor) -> Weights:
        """Return the weights after gradient descent on one task's supports."""
        supports = Supports(support)

        def support_loss(weights: Weights) -> Tensor:
            return F.cross_entropy(network(weights, support, supports), labels)

        weights: Weights = dict(self.weights.items())
        for _ in range(self.inner_steps if self.training else self.test_inner_steps):
            # First order treats the gradient as a constant, and so needs no second
            # derivative.
            at = (
                {name: w.detach() for name, w in weights.items()}
                if self.first_order
                else weights
            )
            gradients = grad(support_loss)(at)
            weights = {
                name: w - self.inner_lr * gradients[name] for name, w in weights.items()
            }
        return weights

    def adapt(
        self,
        support: Tensor,
        labels: Tensor,
        ways: int,
        generators: Sequence[Generator] = (),
    ) -> Scorer:
        self.require_ways(ways)
        count = len(labels)
        if support.is_cpu and count * support.shape[-1] ** 2 > MOST_BATCHED_PIXELS:
            return self._task_by_task(support, labels)
        adapted = vmap(self.inner_loop, (0, None))(support, labels)
        return lambda queries: vmap(query_scores)(adapted, support, queries)

    def _task_by_task(self, support: Tensor, labels: Tensor) -> Scorer:
        def channels_last(images: Tensor) -> Tensor:
            return images.contiguous(memory_format=torch.channels_last)

        tasks = [channels_last(own) for own in support]
        adapted = [self.inner_loop(own, labels) for own in tasks]

        def score(queries: Tensor) -> Tensor:
            each = zip(adapted, tasks, map(channels_last, queries), strict=True)
            return torch.stack([query_scores(*task) for task in each])

        return score

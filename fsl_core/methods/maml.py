"""MAML (Finn, Abbeel and Levine 2017): learn weights that a few steps can adapt."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.func import grad, vmap

from ..errors import choose
from .base import Scorer
from .fixed_ways import FixedWays

Weights = dict[str, Tensor]
HEAD = ("head", "bias")
# `vmap` reorders every map to batch the tasks. On a CPU that pays only if a task's
# supports have no more pixels than this.
MOST_BATCHED_PIXELS = 10 * 32 * 32


def support_norm(maps: Tensor, scale: Tensor, shift: Tensor, supports: int) -> Tensor:
    """Batch norm, with the mean and variance of the first `supports` images alone.

    The usual code normalises queries with their own batch's statistics, which lets each
    query's score depend on the others.
    """
    if supports == len(maps):
        return F.batch_norm(maps, None, None, scale.flatten(), shift.flatten(), True)
    mean = maps[:supports].mean((0, 2, 3), keepdim=True)
    variance = (maps[:supports] - mean).square().mean((0, 2, 3), keepdim=True)
    gain = scale * (variance + 1e-5).rsqrt()
    return torch.addcmul(shift - mean * gain, maps, gain)


def feature_maps(weights: Weights, images: Tensor, supports: int) -> Tensor:
    """Run Conv4, normalising all images by the first `supports` of them."""
    x = images
    for i in range(4):
        x = F.conv2d(x, weights[f"conv{i}"], padding=1)
        x = support_norm(x, weights[f"scale{i}"], weights[f"shift{i}"], supports)
        x = F.max_pool2d(x, 2).relu()
    return x


def network(weights: Weights, images: Tensor, supports: int) -> Tensor:
    """Run Conv4 and a linear head."""
    features = feature_maps(weights, images, supports).flatten(1)
    return features @ weights["head"].T + weights["bias"]


class Convolutions(nn.Module):
    """MAML's weights without its head, as a network that normalises a batch alone."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        shared = {name: w for name, w in weights.items() if name not in HEAD}
        self.weights = nn.ParameterDict(shared)

    def forward(self, images: Tensor) -> Tensor:
        return feature_maps(dict(self.weights.items()), images, len(images))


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

        def support_loss(weights: Weights) -> Tensor:
            return F.cross_entropy(network(weights, support, len(support)), labels)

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
        forward = vmap(network, (0, 0, None))
        return lambda queries: forward(
            adapted, torch.cat([support, queries], 1), count
        )[:, count:]

    def _task_by_task(self, support: Tensor, labels: Tensor) -> Scorer:
        def channels_last(images: Tensor) -> Tensor:
            return images.contiguous(memory_format=torch.channels_last)

        adapted = [self.inner_loop(channels_last(own), labels) for own in support]

        def score(queries: Tensor) -> Tensor:
            scores = []
            for weights, own, asked in zip(adapted, support, queries, strict=True):
                images = channels_last(torch.cat([own, asked]))
                scores.append(network(weights, images, len(own))[len(own) :])
            return torch.stack(scores)

        return score

"""Work on a task's supports class by class."""

from collections.abc import Callable

import torch
from torch import Tensor


def class_sizes(labels: Tensor, ways: int) -> list[int]:
    """Return how many supports each class has."""
    # A CUDA graph cannot read labels back, but it holds a training episode, whose
    # classes are even.
    if labels.is_cuda and torch.cuda.is_current_stream_capturing():
        return [len(labels) // ways] * ways
    return labels.bincount(minlength=ways).tolist()


def for_each_class(
    summary: Callable[[Tensor], Tensor], support: Tensor, labels: Tensor, ways: int
) -> Tensor:
    """Turn each class's supports (..., K, D) into one vector (..., D) by `summary`.

    Shapes: support (..., S, D) and labels (S,) give (..., ways, D).
    """
    in_class_order = support.index_select(-2, labels.argsort(stable=True))
    sizes = class_sizes(labels, ways)
    if len(set(sizes)) == 1:
        return summary(in_class_order.unflatten(-2, (ways, -1)))
    return torch.stack([summary(own) for own in in_class_order.split(sizes, -2)], -2)

import math
from itertools import combinations

import numpy as np
import pytest
import torch
from helpers import episode_of, randn

from fsl_core.methods.fan import FAN, bias_targets
from fsl_core.runner.diagnostics import ra_terms


@pytest.mark.parametrize(
    ("size", "width"), [(84, 1600), (32, 256), (28, 64), (50, 576)]
)
def test_both_paths_agree_in_width(size, width):
    assert [part.shape for part in FAN(size).paths(torch.rand(2, 3, size, size))] == [
        (2, width)
    ] * 2


def test_the_papers_architecture_at_84_px():
    fan = FAN(84)
    assert fan.backbone[:-3](torch.rand(2, 3, 84, 84)).shape[1:] == (256, 6, 6)
    assert fan.backbone[-1].weight.shape == (1600, 256 * 3 * 3)
    assert [layer.out_channels for layer in fan.bias_path[:-1:3]] == [16, 16, 16, 64]


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
def test_the_loss_equals_equation_6_written_out(reduction):
    fan, episode = (
        FAN(16, squared_error=reduction).double(),
        episode_of(randn(12, 3, 16, 16), 3, 2),
    )
    f, b = fan.paths(episode.images)
    total = 0
    for i in range(6, 12):
        c = episode.labels[i]
        closeness = [
            (-(f[i] - b[i] - (f - b)[2 * k : 2 * k + 2].mean(0)).norm()).exp()
            for k in range(3)
        ]
        error = ((b[i] - (f[i] - f[2 * c : 2 * c + 2].mean(0))) ** 2).sum()
        total += -torch.log2(closeness[c] / sum(closeness))
        total += {"sum": error, "mean": error / 64, "none": 0}[reduction]
    torch.testing.assert_close(fan.loss(episode)["loss"], total / 6)


def test_the_loss_by_hand():
    fan = FAN(16)
    f, b = torch.tensor([[0.0], [4], [2], [3]]), torch.tensor([[0.0], [0], [1], [0]])
    fan.paths = lambda images: (f, b)
    episode = episode_of(f, ways=2, shots=1)
    assert bias_targets(f, episode).tolist() == [[2], [-1]]
    # Both queries lie 1 from their own prototype and 3 from the other; both biases miss
    # by 1.
    assert fan.loss(episode)["loss"].item() == pytest.approx(
        math.log2(1 + math.exp(-2)) + 1
    )


@pytest.mark.parametrize("detach", [False, True])
def test_the_squared_error_reaches_f_unless_detached(detach):
    fan = FAN(16, detach_target=detach)
    fan.loss(episode_of(torch.rand(4, 3, 16, 16), 2, 1))["squared_error"].backward()
    assert (fan.backbone[-1].weight.grad is None) == detach


def test_the_squared_error_has_its_weight():
    fan, episode = FAN(16).double(), episode_of(randn(4, 3, 16, 16), 2, 1)
    terms, fan.error_weight = fan.loss(episode), 11
    torch.testing.assert_close(
        fan.loss(episode)["loss"], terms["loss"] + 10 * terms["squared_error"]
    )


def test_only_a_signed_bias_goes_below_zero():
    images = torch.rand(4, 3, 32, 32)
    assert (
        FAN(32, signed_bias=True).paths(images)[1].min()
        < 0
        <= FAN(32).paths(images)[1].min()
    )


def test_ra_equals_its_definition():
    support, queries, labels = (
        randn(2, 6, 4),
        randn(2, 12, 4, seed=1),
        torch.arange(6) // 2,
    )
    within = [
        (a - b).norm()
        for group in queries.view(6, 4, 4)
        for a, b in combinations(group, 2)
    ]
    means = support.view(2, 3, 2, 4).mean(2)
    between = [(a - b).norm() for task in means for a, b in combinations(task, 2)]
    assert ra_terms(support, labels, queries, 3).tolist() == pytest.approx(
        [np.mean(within), np.mean(between)]
    )


def test_ra_by_hand():
    support, queries = (
        torch.tensor([[[0.0], [10]]]),
        torch.tensor([[[0.0], [1], [8], [11]]]),
    )
    assert ra_terms(support, torch.arange(2), queries, 2).tolist() == [2, 10]

"""Winograd's convolution gives the plain one's values and gradients, for less work."""

import pytest
import torch
import torch.nn.functional as F
from helpers import randn
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from fsl_core import Stage, winograd
from fsl_core.methods.mmbogec import MMBOGEC
from fsl_core.training import step


def plain(maps, filters):
    return F.conv2d(maps.permute(0, 3, 1, 2), filters, padding=1).permute(0, 2, 3, 1)


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert a.shape == b.shape
        assert (a - b).norm() <= 1e-4 * b.norm()


def with_two_derivatives(convolve, *inputs):
    out = convolve(*inputs)
    first = torch.autograd.grad(out.square().sum(), inputs, create_graph=True)
    return out, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), inputs)


@given(st.integers(1, 70), st.integers(3, 13), st.integers(3, 13), st.integers(2, 5))
def test_values_and_two_derivatives_match_at_any_size(count, height, width, outputs):
    maps = randn(count, height, width, 3).float().requires_grad_()
    filters = randn(outputs, 3, 3, 3, seed=1).float().requires_grad_()
    assert_close(
        with_two_derivatives(winograd._Convolution.apply, maps, filters),
        with_two_derivatives(plain, maps, filters),
    )


def test_gradients_can_be_taken_for_each_of_several_filter_banks():
    maps, banks = randn(2, 8, 8, 3).float(), randn(4, 5, 3, 3, 3, seed=1).float()
    found, expected = (
        torch.vmap(torch.func.grad(lambda w, f=f: f(maps, w).square().sum()))(banks)
        for f in (winograd._Convolution.apply, plain)
    )
    assert_close(found, expected)


@pytest.mark.parametrize(
    "change", [{"padding": 0}, {"stride": 2}, {"dilation": 2}, {"bias": torch.ones(128)}]
)
def test_other_convolutions_are_left_alone(change):
    inputs = randn(32, 128, 16, 16).float(), randn(128, 128, 3, 3).float()
    settings = {"padding": 1} | change
    with winograd.Winograd():
        found = F.conv2d(*inputs, **settings)
    assert found.equal(F.conv2d(*inputs, **settings))


@pytest.mark.parametrize("layers", [(), (1, 2, 3, 4)])
def test_training_uses_it_and_nothing_afterwards_does(layers, monkeypatch):
    def features_and_work():
        with FlopCounterMode(display=False) as counter:
            return method.embed(images), counter.get_total_flops()

    monkeypatch.setattr(step, "prefers_winograd", lambda device: True)
    method, images = MMBOGEC(width=16, layers=layers, plain_width=128), torch.rand(32, 3, 32, 32)
    with step.on_device(method, Stage(1), torch.device("cpu"), compile=False):
        fast, less = features_and_work()
    method.train()
    features, work = features_and_work()
    assert_close([fast], [features])
    assert less < 0.7 * work

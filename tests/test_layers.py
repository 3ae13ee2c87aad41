"""Backbones, distances and augmentation."""

import pytest
import torch
import torchvision
from helpers import randn
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from torch import nn

from fsl_core import augment
from fsl_core.backbones import BACKBONES, conv4, output_shape
from fsl_core.distances import DISTANCES
from fsl_core.methods import class_means

SCIPY = {"squared_euclidean": "sqeuclidean", "manhattan": "cityblock"}


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("name", DISTANCES)
@given(st.integers(1, 5), st.integers(1, 5), st.integers(1, 9), st.integers(0, 99))
def test_distances_match_scipy(name, rows, columns, width, seed):
    a, b = randn(2, rows, width, seed=seed), randn(2, columns, width, seed=seed + 1)
    expected = cdist(a[1], b[1], SCIPY.get(name, name))
    assert DISTANCES[name](a, b)[1].numpy() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", DISTANCES)
def test_a_distance_of_zero_has_a_finite_gradient(name):
    points = randn(3, 4).requires_grad_()
    DISTANCES[name](points, points).sum().backward()
    assert points.grad.isfinite().all()


def test_class_means_by_hand():
    support = torch.tensor([[0.0, 2], [5, 5], [4, 0]])
    assert class_means(support, torch.tensor([0, 1, 0]), 2).tolist() == [[2, 1], [5, 5]]


def test_conv4_equals_the_textbook_order_of_layers():
    fast, images, textbook = conv4().double(), randn(4, 3, 28, 28), nn.Sequential()
    for convolution, norm, _, _ in fast:
        biased = nn.Conv2d(convolution.in_channels, 64, 3, padding=1).double()
        biased.weight.data = convolution.weight.data.contiguous()
        textbook.extend([biased, norm, nn.ReLU(), nn.MaxPool2d(2)])
    torch.testing.assert_close(fast(images), textbook(images))


def test_resnet18_equals_torchvisions():
    ours, theirs = (
        BACKBONES["resnet18"]().double(),
        torchvision.models.resnet18().double(),
    )
    theirs.fc = nn.Identity()
    theirs.load_state_dict(
        dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True))
    )
    images = randn(2, 3, 64, 64)
    torch.testing.assert_close(ours(images).flatten(1), theirs(images))


@pytest.mark.parametrize(
    ("name", "features", "millions"),
    [
        ("conv4", 1600, 0.11),
        ("resnet10", 512, 4.91),
        ("resnet12", 640, 12.42),
        ("resnet18", 512, 11.18),
    ],
)
def test_backbones_have_their_usual_sizes(name, features, millions):
    backbone = BACKBONES[name]()
    assert (output_shape(backbone, 84).numel(), round(count(backbone) / 1e6, 2)) == (
        features,
        millions,
    )


@pytest.mark.parametrize("name", augment.TRANSFORMS)
def test_a_transform_treats_each_image_by_its_own_noise(name):
    images, noise = (
        randn(16, 3, 16, 16).sigmoid(),
        randn(16, augment.NOISE_WIDTH, seed=1).tanh(),
    )
    changed = augment.TRANSFORMS[name](images, noise)
    assert changed.shape == images.shape
    assert 0 <= changed.min() <= changed.max() <= 1
    assert not torch.allclose(changed, images)
    torch.testing.assert_close(
        changed[5:6], augment.TRANSFORMS[name](images[5:6], noise[5:6])
    )


def test_shift_moves_whole_pixels():
    images = randn(1, 3, 16, 16)
    moved = augment.shift(images, torch.tensor([[0.9, 0, 0, 0, 0, 0]]).double())
    assert torch.equal(moved[..., :-2], images[..., 2:])

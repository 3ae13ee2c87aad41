from itertools import combinations, product

import numpy as np
import pytest
import torch
from helpers import episode_of, randn

from fsl_core import FewShotError
from fsl_core.equivariant import GROUPS, GroupBatchNorm, GroupConv, act, act_on_planes
from fsl_core.methods.mmbogec import MMBOGEC

# Each element as a matrix on (row, column) offsets, written without the package's
# tables.
TURN, MIRROR = np.array([[0, -1], [1, 0]]), np.array([[1, 0], [0, -1]])
MATRICES = [
    np.linalg.matrix_power(TURN, r) @ m
    for m in (np.eye(2, dtype=int), MIRROR)
    for r in range(4)
]


def equivariance_error(backbone, planes, size):
    images = randn(2, 3, size, size)
    with torch.no_grad():
        maps = backbone(images)
        errors = [
            backbone(act(g, images)) - act_on_planes(g, maps, planes)
            for g in range(planes)
        ]
    return torch.stack(errors).abs().max() / maps.abs().max()


@pytest.mark.parametrize("size", [28, 29, 32, 84])
@pytest.mark.parametrize("group", GROUPS)
def test_features_are_equivariant_before_and_after_training(group, size):
    method = MMBOGEC(group, width=3).double().eval()
    assert equivariance_error(method.backbone, GROUPS[group], size) < 1e-12
    optimizer = torch.optim.Adam(method.train().parameters(), 0.05)
    for seed in range(3):
        optimizer.zero_grad()
        method.loss(episode_of(randn(6, 3, size, size, seed=seed), 3, 1))[
            "loss"
        ].backward()
        optimizer.step()
    for training in (True, False):
        assert (
            equivariance_error(method.train(training).backbone, GROUPS[group], size)
            < 1e-12
        )


def test_the_usual_pool_breaks_equivariance():
    backbone = MMBOGEC(width=3).double().eval().backbone
    for block in backbone:
        block[2] = torch.nn.MaxPool2d(2)
    assert equivariance_error(backbone, 8, 28) > 0.01


@pytest.mark.parametrize(("planes", "input_planes"), [(4, 1), (4, 4), (8, 1), (8, 8)])
def test_the_layer_equals_a_literal_sum_over_the_group(planes, input_planes):
    layer, maps = (
        GroupConv(2, 3, planes, input_planes).double(),
        randn(1, 2 * input_planes, 4, 4),
    )
    f = np.pad(
        maps.view(input_planes, 2, 4, 4).numpy(), [(0, 0), (0, 0), (1, 1), (1, 1)]
    )
    psi, expected = layer.weight.detach().numpy(), np.zeros((planes, 3, 4, 4))
    for g, s, row, column in product(
        range(planes), range(input_planes), range(4), range(4)
    ):
        inverse = MATRICES[g].T
        h = next(h for h in range(8) if (MATRICES[h] == inverse @ MATRICES[s]).all())
        for offset in product((-1, 0, 1), repeat=2):
            u, v = inverse @ offset + 1
            seen = f[s, :, row + 1 + offset[0], column + 1 + offset[1]]
            expected[g, :, row, column] += (
                psi[:, :, h if input_planes > 1 else 0, u, v] @ seen
            )
    assert layer(maps).detach().view(planes, 3, 4, 4).numpy() == pytest.approx(expected)


def test_lifting_by_hand():
    layer = GroupConv(1, 1, planes=4, input_planes=1)
    layer.weight.data = torch.tensor([[0.0, 1, 0], [0, 0, 0], [0, 0, 0]]).view(
        1, 1, 1, 3, 3
    )
    picture = torch.arange(1.0, 10).view(1, 1, 3, 3)
    # The filter looks up, then left, down and right.
    assert layer(picture)[0, :, 1, 1].tolist() == [2, 4, 8, 6]


def test_batch_norm_pools_a_channels_planes():
    maps, norm = (
        randn(5, 4 * 3, 6, 6) * torch.arange(1, 13).view(12, 1, 1),
        GroupBatchNorm(3).double(),
    )
    planes = maps.view(5, 4, 3, 6, 6)
    variance, mean = torch.var_mean(planes, (0, 1, 3, 4), correction=0, keepdim=True)
    torch.testing.assert_close(
        norm(maps), ((planes - mean) / (variance + 1e-5).sqrt()).flatten(1, 2)
    )


def test_scores_are_kept_by_a_joint_turn_and_only_pooling_makes_features_invariant():
    images = randn(6, 3, 32, 32)
    flat, pooled = (
        MMBOGEC(width=3, invariant=i).double().eval() for i in (False, True)
    )
    loss = flat.loss(episode_of(images, 3, 1))["loss"]
    for g in range(1, 8):
        torch.testing.assert_close(
            flat.loss(episode_of(act(g, images), 3, 1))["loss"], loss
        )
        torch.testing.assert_close(pooled.embed(act(g, images)), pooled.embed(images))
        assert not torch.allclose(flat.embed(act(g, images)), flat.embed(images))


def test_growing_blocks_double_their_width_and_stay_equivariant():
    backbone = MMBOGEC(width=1, growth=2).double().eval().backbone
    assert [len(block[0].weight) for block in backbone] == [1, 2, 4, 8]
    images = randn(2, 3, 32, 32)
    turned = backbone(act(5, images))
    torch.testing.assert_close(turned, act_on_planes(5, backbone(images), 8))


def test_any_subset_of_layers_can_be_equivariant():
    for layers in [
        subset for n in range(5) for subset in combinations((1, 2, 3, 4), n)
    ]:
        method = MMBOGEC("p4", width=2, layers=layers, plain_width=5)
        found = [
            n
            for n, block in enumerate(method.backbone, 1)
            if isinstance(block[0], GroupConv)
        ]
        assert tuple(found) == layers
        assert method.embed(torch.rand(2, 3, 16, 16)).shape == (
            2,
            8 if 4 in layers else 5,
        )
    with pytest.raises(FewShotError, match="numbered 1 to 4"):
        MMBOGEC(layers=(0, 1))


@pytest.mark.parametrize(("group", "planes"), GROUPS.items())
def test_parameter_counts(group, planes):
    count = sum(parameter.numel() for parameter in MMBOGEC(group).parameters())
    assert count == 27 * 64 + 3 * 9 * 64 * 64 * planes + 4 * 2 * 64

"""A folded block must be its plain layers, in outputs, gradients and running
statistics.
"""

import copy

import pytest
import torch
from helpers import randn
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fsl_core.backbones import conv, conv_block, group_conv4, resnet
from fsl_core.folding import FoldedBlock

BLOCKS = {
    "plain": lambda: conv_block(3, 8),
    "leaky, unpooled": lambda: conv_block(3, 8, pool=False, leak=0.2),
    "ResNet's stem": lambda: resnet(1)[0],
    "p4": lambda: group_conv4(4, 3, (1,), 4)[0],
    "p4m": lambda: group_conv4(8, 2, (1,), 4)[0],
}


def twins(make, seed):
    torch.manual_seed(seed)
    block = make()
    for parameter in block[1].parameters():
        nn.init.normal_(parameter)
    return block, nn.Sequential(*copy.deepcopy(block))


@pytest.mark.parametrize("kind", BLOCKS)
@given(count=st.integers(1, 12), side=st.integers(3, 40), seed=st.integers(0, 99))
def test_folding_changes_nothing(kind, count, side, seed):
    found = []
    for block in twins(BLOCKS[kind], seed):
        images = randn(count, 3, side, side, seed=seed).requires_grad_()
        out = block.double()(images)
        slopes = torch.autograd.grad(out.square().mean(), [images, *block.parameters()])
        found.append([out, *slopes, *block[1].buffers(), block.eval()(images)])
        with torch.no_grad():
            found[-1].append(block(images))
    torch.testing.assert_close(*found, rtol=1e-6, atol=1e-9)


EDITS = {
    "a bias": lambda: (nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8)),
    "no padding": lambda: (nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8)),
    "a stride": lambda: (conv(3, 8, stride=2), nn.BatchNorm2d(8)),
    "one pixel": lambda: (conv(3, 8, size=1), nn.BatchNorm2d(8)),
    "a dilation": lambda: (nn.Conv2d(3, 8, 3, 1, 1, 2, bias=False), nn.BatchNorm2d(8)),
    "group norm": lambda: (conv(3, 8), nn.GroupNorm(2, 8)),
    "no norm": lambda: (conv(3, 8), nn.PReLU()),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_block_that_a_reader_has_edited_is_still_its_layers(edit):
    block, plain = twins(lambda: FoldedBlock(*EDITS[edit]()).double(), 0)
    images = randn(4, 3, 9, 9)
    torch.testing.assert_close(block(images), plain(images))
    torch.testing.assert_close(block.eval()(images), plain.eval()(images))


@pytest.mark.parametrize("contrast", [1, 0.01, 0])
def test_bright_flat_images_lose_no_precision_in_float32(contrast):
    images = 1 - contrast * randn(50, 3, 32, 32).sigmoid()
    folded, plain = twins(BLOCKS["plain"], 0)
    ours, exact = folded(images.float()), plain.double()(images)
    assert (ours - exact).norm() < 1e-4 * exact.norm()


def test_an_inner_block_folds_in_evaluation():
    folded, plain = twins(lambda: group_conv4(8, 2, (1, 2), 4)[1], 0)
    maps = randn(4, 16, 7, 7)
    for block in (folded, plain):
        block.double()(maps)
    torch.testing.assert_close(folded.eval()(maps), plain.eval()(maps))

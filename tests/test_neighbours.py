import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fsl_core.neighbours import MOST_TO_SORT, PRODUCTS_AT_ONCE, best_matches

SIZES = st.sampled_from([1, 7, 40, MOST_TO_SORT, MOST_TO_SORT + 1, 845])


@given(SIZES, st.sampled_from([1, 2, 3, 60]), st.integers(0, 99))
def test_values_and_gradients_are_those_of_topk(candidates, k, seed):
    generator = torch.Generator().manual_seed(seed)
    inputs = [
        torch.randn(2, rows, 4, generator=generator).double().requires_grad_()
        for rows in (5, candidates)
    ]
    weights = torch.randn(2, 5, generator=generator).double()
    expected = (inputs[0] @ inputs[1].mT).topk(min(k, candidates)).values.sum(-1)
    found = best_matches(*inputs, k)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        torch.autograd.grad(found, inputs, weights),
        torch.autograd.grad(expected, inputs, weights),
    )
    with torch.no_grad():
        torch.testing.assert_close(best_matches(*inputs, k), expected)


@given(st.integers(2, 20), st.integers(0, 99))
def test_the_tournament_keeps_ties_and_spans_blocks(k, seed):
    generator = torch.Generator().manual_seed(seed)
    pool = torch.randint(-3, 4, (1, 2**11 + 1, 3), generator=generator).float()
    descriptors = torch.randint(-3, 4, (1, 600, 3), generator=generator).float()
    assert descriptors.shape[1] * pool.shape[1] > PRODUCTS_AT_ONCE
    expected = (descriptors @ pool.mT).topk(k).values.sum(-1)
    assert torch.equal(best_matches(descriptors, pool, k), expected)


def test_matches_that_tie_share_one_place():
    pool = torch.tensor([[[3.0], [2], [2], [1]]], requires_grad=True)
    best_matches(torch.ones(1, 1, 1), pool, 2).backward()
    assert pool.grad.flatten().tolist() == pytest.approx([1, 0.5, 0.5, 0])

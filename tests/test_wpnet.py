import pytest
import torch
from helpers import episode_of, noise_set, randn
from hypothesis import given
from hypothesis import strategies as st

from fsl_core import Protocol
from fsl_core.distances import chebyshev, euclidean, manhattan, squared_euclidean
from fsl_core.losses import triplet_loss
from fsl_core.methods import ProtoNet, class_means
from fsl_core.methods.wpnet import WPNet, support_weights
from fsl_core.runner.diagnostics import FaultySupports

THREE = [manhattan, euclidean, chebyshev]


@given(st.lists(st.integers(2, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_weights_equal_their_definition(sizes, seed):
    labels = torch.repeat_interleave(torch.tensor(sizes))
    z, expected = randn(len(labels), 6, seed=seed), torch.zeros(len(labels)).double()
    for p in (1, 2, torch.inf):
        mates = [[j for j in range(len(z)) if labels[j] == label] for label in labels]
        closeness = [
            1 / sum((z[i] - z[j]).norm(p) for j in mates[i]) for i in range(len(z))
        ]
        for i in range(len(z)):
            expected[i] += closeness[i] / sum(closeness[j] for j in mates[i]) / 3
    torch.testing.assert_close(support_weights(z, labels, THREE), expected)


def test_weights_and_prototype_by_hand():
    # The summed distances are 6, 5 and 9.
    z, labels = torch.tensor([[0.0], [1], [5]]), torch.zeros(3).long()
    assert support_weights(z, labels, THREE).tolist() == pytest.approx(
        [15 / 43, 18 / 43, 10 / 43]
    )
    assert WPNet().prototypes(z, labels, 1).item() == pytest.approx(68 / 43)


@pytest.mark.parametrize(
    "support", [randn(2, 4), randn(4, 4), torch.ones(6, 4), torch.zeros(6, 4)]
)
def test_one_two_or_identical_supports_give_the_mean_and_no_nan(support):
    support, labels = support.float().requires_grad_(), torch.arange(len(support)) % 2
    prototypes = WPNet().prototypes(support, labels, 2)
    torch.testing.assert_close(prototypes, class_means(support, labels, 2))
    prototypes.square().sum().backward()
    assert support.grad.abs().max() < 100


@pytest.mark.parametrize("hinge", [True, False])
def test_the_loss_equals_its_definition(hinge):
    wpnet = WPNet(torch.nn.Identity(), triplet_weight=0.3, margin=2.0, hinge=hinge)
    z = randn(15, 4)
    episode, terms = episode_of(z, 3, 3), []
    for q in range(9, 15):
        same = [s for s in range(9) if episode.labels[s] == episode.labels[q]]
        for s, d in [(s, d) for s in same for d in range(9) if d not in same]:
            value = ((z[q] - z[s]) ** 2).sum() - ((z[q] - z[d]) ** 2).sum() + 2
            terms.append(max(value, 0) if hinge else value)
    prototypes = (
        (support_weights(z[:9], episode.labels[:9], THREE)[:, None] * z[:9])
        .view(3, 3, 4)
        .sum(1)
    )
    entropy = torch.nn.functional.cross_entropy(
        -squared_euclidean(z[9:], prototypes), episode.labels[9:]
    )
    torch.testing.assert_close(
        wpnet.loss(episode)["loss"], entropy + 0.3 * sum(terms) / len(terms)
    )


def test_the_triplet_term_by_hand():
    distances, same = torch.tensor([[1.0, 2, 9]]), torch.tensor([[True, False, False]])
    assert [
        triplet_loss(distances, same, 3, hinge).item() for hinge in (True, False)
    ] == [1, -1.5]


def test_without_both_ideas_it_is_protonet():
    episode, identity = episode_of(randn(15, 4), 3, 3), torch.nn.Identity()
    plain = WPNet(identity, weighting=(), triplet_weight=0).loss(episode)["loss"]
    assert plain == ProtoNet(identity).loss(episode)["loss"]


def test_mislabelling_moves_one_support_of_each_class_and_no_query():
    evaluator = FaultySupports(ProtoNet(torch.nn.Identity()), noise_set([4] * 3), "cpu")
    evaluator.protocol, evaluator.corrupted, evaluator.count = (
        Protocol(3, 2, 1),
        None,
        0,
    )
    rows = torch.arange(9)[None]
    clean = evaluator.features(rows)
    evaluator.count = 1
    assert torch.equal(evaluator.features(rows), clean[:, [4, 1, 0, 3, 2, 5, 6, 7, 8]])

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import episode_of, randn

from fsl_core.losses import mean_prediction, mutual_kl
from fsl_core.methods.dn4 import DN4, DescriptorHead, descriptor_scorer
from fsl_core.methods.mcp import (
    MCP,
    ChannelAttention,
    PositionAttention,
    SqueezeExcitation,
)


def opened(module, gate=0.7):
    for number, parameter in enumerate(module.double().parameters()):
        parameter.data = 0.3 * randn(*parameter.shape, seed=number)
    module.gate.data.fill_(gate)
    return module


def test_position_attention_equals_its_definition():
    layer, x = opened(PositionAttention(16)), randn(5, 16)
    for i in range(5):
        weights = torch.stack(
            [(layer.query(x[i]) @ layer.key(x[j])).exp() for j in range(5)]
        )
        mixture = sum(weights[j] / weights.sum() * layer.value(x[j]) for j in range(5))
        torch.testing.assert_close(layer(x[None])[0, i], x[i] + 0.7 * mixture)


@pytest.mark.parametrize("sign", [1, -1])
def test_channel_attention_equals_its_definition(sign):
    layer, channels = opened(ChannelAttention(sign)), randn(4, 6)
    for i in range(4):
        weights = torch.stack(
            [(sign * channels[i] @ other).exp() for other in channels]
        )
        mixture = sum(weights[j] / weights.sum() * channels[j] for j in range(4))
        torch.testing.assert_close(
            layer(channels.T[None])[0, :, i], channels[i] + 0.7 * mixture
        )


def test_attention_by_hand():
    # One position with channels (1, 0): their rows of attention are (e, 1)/(e + 1) and
    # (1/2, 1/2).
    channel = opened(ChannelAttention(), gate=1)(torch.tensor([[[1.0, 0]]]).double())
    assert channel.flatten().tolist() == pytest.approx([1 + math.e / (math.e + 1), 0.5])
    # With no queries, attention is even, and each position gains the mean value.
    position = PositionAttention(8)
    position.query.weight.data.zero_()
    position.value.weight.data, position.gate.data = torch.eye(8), torch.tensor(1.0)
    assert position(torch.tensor([[[0.0] * 8, [2.0] * 8]]))[0, :, 0].tolist() == [1, 3]


@pytest.mark.parametrize("neighbours", [1, 3, 99])
def test_the_descriptor_head_equals_its_definition(neighbours):
    support, queries, labels = (
        randn(4, 3, 5),
        randn(2, 3, 5, seed=1),
        torch.tensor([1, 0, 1, 1]),
    )
    scores = descriptor_scorer(support[None], labels, 2, neighbours)(queries[None])[0]
    for q, c in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        pool, total = support[labels == c].flatten(0, 1), 0
        for x in queries[q]:
            total += sum(
                sorted(x @ y / x.norm() / y.norm() for y in pool)[-neighbours:]
            )
        torch.testing.assert_close(scores[q, c], total)


def test_neighbours_per_shot_score_copies_of_a_support_as_that_support():
    support, queries = randn(1, 2, 6, 5), randn(1, 3, 6, 5, seed=1)
    once = descriptor_scorer(support, torch.arange(2), 2, 2)(queries)
    labels = torch.tensor([1, 0, 1, 1])
    copies = descriptor_scorer(support[:, labels], labels, 2, 2, per_shot=True)
    torch.testing.assert_close(copies(queries), once)


def test_the_descriptor_head_by_hand():
    support = torch.tensor([[[[2.0, 0], [0, 1]], [[-1, 0], [0, -3]]]])
    scorer = descriptor_scorer(support, torch.arange(2), 2, neighbours=1)
    assert scorer(
        torch.tensor([[[[3.0, 4], [1, 0]]]])
    ).flatten().tolist() == pytest.approx([1.8, -0.6])


@pytest.mark.parametrize("scaling", ["fixed", "learned", "batch_norm"])
def test_scaled_scores_do_not_grow_with_the_map(scaling):
    head = DescriptorHead(1, scaling, 30).double()
    support, queries = randn(1, 2, 3, 5), randn(1, 4, 3, 5, seed=1)
    score = head(support, torch.arange(2), 2)
    tiled = head(support.repeat(1, 1, 9, 1), torch.arange(2), 2)(
        queries.repeat(1, 1, 9, 1)
    )
    torch.testing.assert_close(tiled, score(queries), atol=1e-3, rtol=0)
    assert 0.5 < tiled.abs().max() <= 30


def test_the_channel_student_changes_directions_which_a_cosine_can_see():
    torch.manual_seed(0)
    x = randn(441, 64)

    def cosine(student):
        return F.cosine_similarity(student(x), x).mean()

    assert cosine(opened(ChannelAttention())) > 1 - 1e-9
    assert cosine(opened(ChannelAttention(scaled=True))) < 0.999
    assert cosine(SqueezeExcitation(64).double()) < 0.999


def test_kl_by_hand_and_only_the_pupil_learns():
    own, other = (
        torch.tensor([p]).log().requires_grad_() for p in ([0.5, 0.5], [0.8, 0.2])
    )
    kl = mutual_kl(own, other)
    kl.backward()
    assert kl.item() == pytest.approx(0.8 * math.log(1.6) + 0.2 * math.log(0.4))
    assert own.grad[0].tolist() == pytest.approx([-0.3, 0.3])
    assert other.grad is None
    assert mean_prediction([own, other]).exp()[0].tolist() == pytest.approx(
        [0.65, 0.35]
    )


@pytest.mark.parametrize("head", ["descriptors", "prototypes"])
def test_the_loss_equals_its_definition(head):
    mcp = MCP(
        head=head, kl_weight=0.4, channel_attention="scaled", cosine_scale=7
    ).double()
    episode = episode_of(randn(8, 3, 16, 16), 2, 2)
    x, p = mcp.backbone(episode.images).flatten(2).mT, []
    for z in [opened(student)(x) for student in mcp.students.values()]:
        if head == "descriptors":
            scores = descriptor_scorer(z[None, :4], episode.labels[:4], 2, 3)(
                z[None, 4:]
            )[0]
            scores = 7 * scores / (16 * 3)
        else:
            scores = (
                -((z[4:, None] - z[:4].view(2, 2, 16, 64).mean(1)) ** 2)
                .sum(-1)
                .mean(-1)
            )
        p.append(scores.softmax(-1))
    entropy = sum(F.nll_loss(own.log(), episode.labels[4:]) for own in p)
    kl = sum(
        (other * (other / own).log()).sum(-1).mean() for own, other in (p, p[::-1])
    )
    assert kl > 1e-4
    torch.testing.assert_close(mcp.loss(episode)["loss"], entropy + 0.4 * kl)
    merged, _ = mcp.score_episode(mcp.embed(episode.images), episode)
    torch.testing.assert_close(merged.exp(), (p[0] + p[1]) / 2)


def test_with_closed_gates_or_no_students_it_is_dn4():
    episode, dn4 = episode_of(randn(8, 3, 16, 16), 2, 2), DN4().double()
    for students, copies in ((), 1), (("position", "channel"), 2):
        mcp = MCP(students, channel_attention="scaled").double()
        mcp.backbone = dn4.backbone
        torch.testing.assert_close(
            mcp.loss(episode)["loss"], copies * dn4.loss(episode)["loss"]
        )

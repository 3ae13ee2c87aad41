import pytest
import torch
from helpers import episode_of, randn

from fsl_core.methods.blend import IDEAS, Blend

EPISODE = episode_of(randn(15, 3, 16, 16).sigmoid(), ways=3, shots=3)


def loss(*ideas):
    torch.manual_seed(0)
    return Blend(ideas).double().loss(EPISODE)["loss"].item()


def test_with_no_idea_it_is_protonet_on_the_unpooled_map():
    torch.manual_seed(0)
    z = Blend(()).double().backbone(EPISODE.images).flatten(1)
    scores = -torch.cdist(z[9:], z[:9].view(3, 3, -1).mean(1)).square() / 4
    assert loss() == pytest.approx(
        torch.nn.functional.cross_entropy(scores, EPISODE.labels[9:]).item()
    )


def test_closed_gates_make_two_copies_of_one_student():
    assert loss("mutual") == pytest.approx(2 * loss())


@pytest.mark.parametrize("idea", IDEAS)
def test_each_idea_changes_the_loss(idea):
    assert loss(idea) != pytest.approx(loss())

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import ROOT, noise_set
from hypothesis import given
from hypothesis import strategies as st

from fsl_core import EpisodeSampler, FewShotError
from fsl_core.evaluation import episodes_hash
from fsl_core.samplers import BatchSampler, task_generator, uniform, without_replacement


@given(
    st.lists(st.integers(4, 9), min_size=2, max_size=8),
    st.integers(0, 2**40),
    st.data(),
)
def test_an_episode_holds_distinct_images_of_distinct_classes(sizes, seed, draw):
    data = noise_set(sizes, side=1)
    ways, shots = draw.draw(st.integers(2, len(sizes))), draw.draw(st.integers(1, 3))
    sampler = EpisodeSampler(data, ways, shots, 4 - shots, seed)
    for rows, labels in zip(*sampler.draw(0, 10), strict=True):
        assert len(rows.unique()) == 4 * ways
        pairs = set(zip(labels.tolist(), data.labels[rows].tolist(), strict=True))
        assert len(pairs) == len({real for _, real in pairs}) == ways


@given(st.integers(0, 50), st.integers(1, 20), st.integers(0, 99))
def test_a_draw_depends_on_its_number_alone(start, count, seed):
    data = noise_set([6] * 7, side=1)
    for sampler in EpisodeSampler(data, 3, 1, 2, seed), BatchSampler(data, 8, seed):
        assert torch.equal(
            sampler.draw(start, count)[0], sampler.draw(0, start + count)[0][start:]
        )


def test_every_ordered_choice_is_equally_likely():
    counts = Counter(map(tuple, without_replacement(uniform(0, 0, 0, 24_000, 3), 4)))
    assert len(counts) == 24
    assert max(abs(count - 1000) for count in counts.values()) < 4 * np.sqrt(1000)


def test_an_epoch_of_batches_shows_each_image_once():
    data = noise_set([6] * 4, side=1)
    rows, labels = BatchSampler(data, 8).draw(3, 3)
    assert sorted(rows.flatten().tolist()) == list(range(24))
    assert torch.equal(labels, data.labels[rows])


def test_test_episodes_are_pinned():
    """Every committed record was scored on episodes drawn this way."""
    rows, _ = EpisodeSampler(noise_set([10] * 10, side=1), 2, 1, 2, seed=0).draw(0, 2)
    assert rows.tolist() == [[62, 89, 60, 61, 85, 86], [59, 80, 57, 50, 87, 82]]


def test_one_seed_gives_the_same_episodes_in_two_processes():
    code = (
        "from helpers import *; from fsl_core.evaluation import *;"
        "print(episodes_hash(EpisodeSampler(noise_set([20] * 9), 5, 1, 3, 7), 50))"
    )
    other = subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT / "tests", text=True
    )
    here = [
        episodes_hash(EpisodeSampler(noise_set([20] * 9), 5, 1, 3, s), 50)
        for s in (7, 8)
    ]
    assert other.strip() == here[0] != here[1]


def test_sampling_leaves_the_global_generators_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    EpisodeSampler(noise_set([5] * 5), 3, 1, 1)[4]
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()


def test_each_task_has_its_own_generator():
    seeds = [
        task_generator(seed, i).initial_seed() for seed in range(5) for i in range(5)
    ]
    assert len(set(seeds)) == 25
    assert task_generator(1, 2).initial_seed() == seeds[7]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((4, 1, 1), "3 classes.*at most 3 ways"),
        ((2, 2, 2), "class '1'.* 3 distinct images.*need 4"),
        ((1, 1, 1), "at least 2 ways"),
        ((2, 0, 1), "1 shot"),
    ],
)
def test_impossible_episodes_name_what_would_work(shape, message):
    with pytest.raises(FewShotError, match=message):
        EpisodeSampler(noise_set([9, 3, 9]), *shape)

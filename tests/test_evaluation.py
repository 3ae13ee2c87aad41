import json

import numpy as np
import pytest
import torch
from helpers import noise_set

from fsl_core import (
    EpisodeSampler,
    Evaluator,
    FewShotError,
    OutOfTime,
    Protocol,
    Result,
    evaluate,
    load,
    paired_difference,
)
from fsl_core.methods import ProtoNet
from fsl_core.results import mean_and_interval


class Pixels(ProtoNet):
    """Nearest mean on raw pixels, counting its work."""

    def __init__(self):
        super().__init__(torch.nn.Identity())
        self.images_seen = self.tasks_seen = 0

    def embed(self, images):
        self.images_seen += len(images)
        return images.flatten(1)

    def adapt(self, support, labels, ways, generators=()):
        self.tasks_seen += len(support)
        return super().adapt(support, labels, ways)


@pytest.fixture(scope="module")
def digits():
    return load("digits", "test", 16)


def test_batched_scoring_equals_a_plain_loop(digits):
    sampler, expected = EpisodeSampler(digits, 4, 2, 3, seed=5), []
    for number in range(40):
        episode = sampler[number]
        support, queries = episode.split(episode.images.flatten(1))
        guesses = torch.cdist(queries, support.view(4, 2, -1).mean(1)).argmin(1)
        expected.append(int((guesses == episode.split(episode.labels)[1]).sum()))
    assert evaluate(Pixels(), digits, 4, 2, 3, 40, seed=5).correct.tolist() == expected


def test_each_image_is_embedded_once(digits):
    evaluator = Evaluator(Pixels(), digits)
    evaluator(Protocol(shots=1))
    evaluator(Protocol(shots=5))
    # One more finds the shape of a feature.
    assert evaluator.method.images_seen == len(digits) + 1


def test_features_too_large_to_keep_give_the_same_result(digits, monkeypatch):
    expected = evaluate(Pixels(), digits, episodes=100)
    monkeypatch.setattr("fsl_core.jobs.evaluator.spare_bytes", lambda device: 0)
    assert evaluate(Pixels(), digits, episodes=100).to_json() == expected.to_json()


def test_a_stopped_evaluation_carries_on_without_repeating_a_task(digits, tmp_path):
    evaluator, protocol = Evaluator(Pixels(), digits), Protocol(episodes=1100)
    with pytest.raises(OutOfTime):
        evaluator.variants(protocol, tmp_path, deadline=0)
    assert 0 < evaluator.method.tasks_seen < 1100
    resumed = evaluator.variants(protocol, tmp_path)["default"]
    assert evaluator.method.tasks_seen == 1100
    assert resumed.to_json() == evaluator(protocol).to_json()


def test_the_interval_by_hand():
    assert mean_and_interval(np.array([0.2, 0.6])) == pytest.approx((0.4, 1.96 * 0.2))


def test_the_interval_covers_the_truth_19_times_in_20(digits):
    accuracies = evaluate(Pixels(), digits, queries=3, episodes=30_000).per_episode
    estimates = [mean_and_interval(part) for part in accuracies.reshape(300, 100)]
    covered = np.mean(
        [abs(mean - accuracies.mean()) <= ci95 for mean, ci95 in estimates]
    )
    assert 0.91 <= covered <= 0.98


def test_only_results_on_the_same_episodes_are_paired(digits):
    first, second = (
        evaluate(method, digits, episodes=50) for method in (Pixels(), ProtoNet())
    )
    assert paired_difference(first, first) == (0, 0)
    assert paired_difference(first, second).mean == pytest.approx(
        first.accuracy - second.accuracy
    )
    lookalike = noise_set(digits.class_sizes.tolist())
    for other in (
        evaluate(Pixels(), digits, episodes=50, seed=1),
        evaluate(Pixels(), lookalike, episodes=50),
    ):
        with pytest.raises(FewShotError, match="different episodes"):
            paired_difference(first, other)


def test_a_result_survives_json(digits):
    result = evaluate(Pixels(), digits, episodes=20)
    again = Result.from_json(json.loads(json.dumps(result.to_json())))
    assert (again.correct.tolist(), again.protocol) == (
        result.correct.tolist(),
        result.protocol,
    )


def test_nan_scores_are_an_error_and_not_a_guess(digits):
    with pytest.raises(FewShotError, match="NaN"):
        evaluate(ProtoNet(temperature=float("nan")), digits, episodes=2)

"""What must hold for every registered method.

A new method is tested here with no change.
"""

import copy

import pytest
import torch
from helpers import generators, noise_set, same_weights, tiny_recipe

from fsl_core import (
    EpisodeSampler,
    Evaluator,
    Protocol,
    evaluate,
    load,
    read_record,
    run,
)
from fsl_core.methods import METHODS, ProtoNet
from fsl_core.methods.fixed_ways import FixedWays
from fsl_core.training.stage import SELECTION_SCORES

CASES = {name: (name, {}) for name in METHODS} | {
    "cmtl-protonet": (
        "cmtl",
        {"metric": "protonet", "head_start": "random", "redraw": False},
    ),
    "cmtl-linear": (
        "cmtl",
        {"pretrain_loss": "linear", "head_loss": "linear", "metric": "protonet"},
    ),
    "mcp-batch-norm": ("mcp", {"scaling": "batch_norm", "channel_attention": "scaled"}),
    "mcp-prototypes": ("mcp", {"head": "prototypes"}),
    "maml-first-order": ("maml", {"first_order": True}),
}
# Classes of 3, 1, 2, 1 and 2 supports, out of order.
SUPPORT_ROWS = torch.tensor([3, 0, 6, 1, 9, 12, 2, 7, 13])


@pytest.fixture(scope="module", params=CASES)
def trained(request, tmp_path_factory, timm_model):
    name, overrides = CASES[request.param]
    if name == "pretrained":
        overrides = {"model": timm_model}
    return run(tiny_recipe(name, **overrides), tmp_path_factory.mktemp("run"))


def task(number=0):
    episode = EpisodeSampler(load("glyphs", "val", 16), 5, 3, 2)[number]
    support, queries = episode.split(episode.images.double())
    return support[SUPPORT_ROWS], episode.labels[SUPPORT_ROWS], queries


@torch.no_grad()
def scores(method, support, labels, queries, seed=0):
    """Score in float64, so that rounding cannot hide a leak or pass for one."""
    method = copy.deepcopy(method).double()
    scorer = method.adapt(method.embed(support)[None], labels, 5, generators(1, seed))
    return scorer(method.embed(queries)[None])[0]


def agree(first, second):
    spread = (first - first.mean(-1, keepdim=True)).abs().max()
    assert spread > 0, "constant scores would pass any test"
    return bool((first - second).abs().max() < 1e-6 * spread)


def queries_are_independent(method):
    support, labels, queries = task()
    together = scores(method, support, labels, queries)
    order = torch.randperm(len(queries), generator=generators(1)[0])
    alone = torch.cat(
        [scores(method, support, labels, queries[i, None]) for i in range(3)]
    )
    shuffled = scores(method, support, labels, queries[order])
    return agree(together[:3], alone) and agree(together[order], shuffled)


def classes_are_symmetric(method):
    support, labels, queries = task()
    renamed = torch.tensor([2, 4, 0, 1, 3])
    after = scores(method, support, renamed[labels], queries)
    return agree(scores(method, support, labels, queries), after[:, renamed])


def test_a_querys_scores_ignore_the_other_queries(trained):
    assert queries_are_independent(trained.method)


def test_relabelling_permutes_the_scores_unless_the_ways_are_fixed(trained):
    tied = any(isinstance(module, FixedWays) for module in trained.method.modules())
    assert classes_are_symmetric(trained.method) != tied


def test_a_tasks_scores_ignore_the_other_tasks(trained):
    method, tasks = copy.deepcopy(trained.method).double(), [task(0), task(1)]
    with torch.no_grad():
        support, queries = (
            torch.stack([method.embed(t[part]) for t in tasks]) for part in (0, 2)
        )
        together = method.adapt(support, tasks[0][1], 5, generators(2))(queries)
    assert agree(together[1], scores(method, *tasks[1], seed=1))


def test_noise_scores_chance(trained):
    result = evaluate(
        trained.method, noise_set([200] * 5), shots=2, queries=10, episodes=20
    )
    assert result.accuracy == pytest.approx(0.2, abs=0.05)


def test_evaluation_changes_no_weight_or_buffer(trained):
    before = copy.deepcopy(trained.method)
    evaluator = Evaluator(trained.method, load("glyphs", "val", 16))
    evaluator(Protocol(shots=2, queries=2, episodes=3))
    assert same_weights(before, evaluator.method)
    assert same_weights(before, trained.method)


def test_saved_weights_reload_to_the_same_scores(trained):
    reloaded = read_record(trained.record.folder).load_method()
    assert torch.equal(scores(reloaded, *task()), scores(trained.method, *task()))


def test_the_weights_called_best_are_the_best(trained):
    recipe, stages = trained.record.recipe, trained.record["stages"]
    assert list(stages) == [stage.name for stage in recipe.stages]
    for stage in recipe.stages:
        best = max(stages[stage.name]["curve"], key=SELECTION_SCORES[stage.select_by])
        part = trained.method.stage(stage.name)
        again = Evaluator(part, load("glyphs", "val", 16), exact=False)(
            recipe.validation
        )
        assert stages[stage.name]["best_step"] == best["step"]
        assert again.loss == pytest.approx(best["val_loss"], rel=1e-3)
        assert again.accuracy == pytest.approx(best["val_accuracy"])


def test_results_come_back_on_the_cpu(trained):
    assert {tensor.device.type for tensor in trained.method.state_dict().values()} == {
        "cpu"
    }


class CentresOnTheQueries(ProtoNet):
    def adapt(self, support, labels, ways, generators=()):
        score = super().adapt(support, labels, ways)
        return lambda queries: score(queries - queries.mean(1, keepdim=True))


class LikesClassZero(ProtoNet):
    def prototypes(self, support, labels, ways):
        return super().prototypes(support * (1 + (labels == 0))[:, None], labels, ways)


def test_the_checks_catch_methods_that_cheat():
    assert not queries_are_independent(CentresOnTheQueries().eval())
    assert not queries_are_independent(ProtoNet().train())
    assert not classes_are_symmetric(LikesClassZero().eval())

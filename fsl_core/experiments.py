"""The experiments that the book reports, most valuable first.

A name is "<model>-<data>", followed by "-seed<n>", "-short" or "-paper-<k>shot" where they apply.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from .methods.blend import IDEAS
from .recipes import Recipe, make_recipe
from .recipes.catalogue import SMALL_RESNET

Model = tuple[str, dict[str, Any]]
SEEDS = (0, 1, 2)
SHORT_STEPS = 1000
SAMPLES = ("eurosat-sample", "cropdisease-sample", "isic-sample", "chestx-sample")


@dataclass(frozen=True)
class Experiment:
    """One recorded run. `weights` marks the headline runs, whose weights are kept too."""

    name: str
    method: str
    data: str
    scale: str = "standard"
    overrides: dict[str, Any] = field(default_factory=dict)
    weights: bool = False

    @property
    def recipe(self) -> Recipe:
        """The full settings."""
        return make_recipe(self.method, self.data, self.scale, **self.overrides)


def _plain(*methods: str) -> dict[str, Model]:
    return {method: (method, {}) for method in methods}


def _only(models: dict[str, Model], *labels: str) -> dict[str, Model]:
    return {label: models[label] for label in labels}


def _runs(
    models: dict[str, Model], data: str, suffix: str = "", scale: str = "standard", **shared: Any
) -> list[Experiment]:
    named = {f"{label}-{data}{suffix}": model for label, model in models.items()}
    return [
        Experiment(name, method, data, scale, shared | own, name in WITH_WEIGHTS)
        for name, (method, own) in named.items()
    ]


def _seeds(models: dict[str, Model], seeds: Iterable[int]) -> list[Experiment]:
    groups = (_runs(models, "cifar-fs", f"-seed{n}" if n else "", seed=n) for n in seeds)
    return [experiment for group in groups for experiment in group]


def _paper(models: dict[str, Model], *data: str, **shared: Any) -> list[Experiment]:
    cases = [(name, k) for name in data for k in (1, 5)]
    groups = (_runs(models, d, f"-paper-{k}shot", "paper", shots=k, **shared) for d, k in cases)
    return [experiment for group in groups for experiment in group]


def blend_label(ideas: Iterable[str]) -> str:
    """Return the model name of a blend of these ideas."""
    return "blend-" + ("-".join(ideas) or "control")


WITH_WEIGHTS = {
    *(f"protonet-miniimagenet-paper-{k}shot" for k in (1, 5)),
    "protonet-omniglot",
    *(f"{label}-cifar-fs" for label in ("protonet", "wpnet", "mmbogec", "mcp")),
}

# Each paper's method, and the fair control that lacks only the paper's idea.
MAIN: dict[str, Model] = {
    "protonet": ("protonet", {"diagnostics": "ra,faulty_supports"}),
    "wpnet": ("wpnet", {"diagnostics": "faulty_supports"}),
    "fan": ("fan", {}),
    "fan-control": ("fan", {"bias": False, "squared_error": "none"}),
    "mcp": ("mcp", {"diagnostics": "train_gap"}),
    "mcp-control": ("mcp", {"students": "none", "diagnostics": "train_gap"}),
    "mmbogec": ("mmbogec", {}),
}
# At 32 px these do the work of `mmbogec`, and give features of its length.
SAME_WORK: dict[str, Model] = {
    "mmbogec-p4": ("mmbogec", {"group": "p4", "width": 32}),
    "mmbogec-control": ("mmbogec", {"layers": "none", "plain_width": 128}),
}
LAYER_SETS = ("1", "2", "3", "4", "1,2", "1,2,3")
OTHER_DISTANCES = ("cosine", "manhattan", "chebyshev")
ABLATIONS: dict[str, Model] = {
    "fan-no-error": ("fan", {"squared_error": "none"}),
    "fan-summed": ("fan", {"squared_error": "sum"}),
    "wpnet-weights": ("wpnet", {"triplet_weight": 0, "diagnostics": "faulty_supports"}),
    "wpnet-triplet": ("wpnet", {"weighting": "none", "diagnostics": "faulty_supports"}),
    "wpnet-unhinged": ("wpnet", {"hinge": False}),
    **{f"wpnet-{d}": ("wpnet", {"weighting": d}) for d in ("manhattan", "euclidean", "chebyshev")},
    "mcp-position": ("mcp", {"students": "position"}),
    "mcp-channel": ("mcp", {"students": "channel"}),
    "mcp-no-kl": ("mcp", {"kl_weight": 0, "diagnostics": "train_gap"}),
    "mcp-prototypes": ("mcp", {"head": "prototypes"}),
    "mcp-prototypes-control": ("mcp", {"head": "prototypes", "students": "none"}),
    # The temperature stays an eighth of the feature's length, so that no width is favoured.
    "mmbogec-p4-16": ("mmbogec", {"group": "p4", "width": 16, "temperature": 32}),
    **{f"mmbogec-p4m-{w}": ("mmbogec", {"width": w, "temperature": 4 * w}) for w in (8, 23, 32)},
    "mmbogec-plain-16": ("mmbogec", {"layers": "none", "plain_width": 16, "temperature": 8}),
    "mmbogec-invariant": ("mmbogec", {"invariant": True, "temperature": 2}),
    "mmbogec-turns": (
        "mmbogec",
        SAME_WORK["mmbogec-control"][1] | {"augment": "flip,turn"},
    ),
    # The paper has no temperature, so its distances are compared without one.
    "mmbogec-unscaled": ("mmbogec", {"temperature": 1}),
    **{f"mmbogec-{d}": ("mmbogec", {"distance": d, "temperature": 1}) for d in OTHER_DISTANCES},
    # Cosine distances lie within [0, 2], too narrow a range for a softmax.
    "mmbogec-cosine-scaled": ("mmbogec", {"distance": "cosine", "temperature": 0.05}),
    **{
        f"mmbogec-layers-{layers.replace(',', '')}": (
            "mmbogec",
            {"layers": layers, "plain_width": 128},
        )
        for layers in LAYER_SETS
    },
}
# What the papers leave open is tried on validation classes. A control has nothing of the kind
# to choose, so it gets as many tries of the learning rate.
CHOICES: dict[str, Model] = {
    **{
        f"fan-{target}-{last}": (
            "fan",
            {"detach_target": target == "detached", "signed_bias": last == "signed"},
        )
        for target in ("attached", "detached")
        for last in ("relu", "signed")
    },
    **{f"wpnet-lambda-{w}": ("wpnet", {"triplet_weight": w}) for w in (0.003, 0.01, 0.1, 1)},
    **{
        f"mcp-{name}-kl-{w}": ("mcp", {"channel_sign": sign, "kl_weight": w})
        for name, sign in (("like", 1), ("unlike", -1))
        for w in (1, 10)
    },
    **{
        f"{label}-lr-{lr}": (method, own | {"lr": lr, "diagnostics": "none"})
        for label, (method, own) in _only(MAIN, "protonet", "fan-control", "mcp-control").items()
        for lr in (0.0005, 0.001, 0.002, 0.004)
    },
}
FAN_RIVALS = _plain("matching", "relation", "maml")
BASELINES = FAN_RIVALS | _plain("baseline", "baseline++", "simpleshot", "gnn", "dn4")

CMTL: dict[str, Model] = {
    "cmtl": ("cmtl", {"diagnostics": "tsne,transform_pairs"}),
    "cmtl-pro": ("cmtl", {"metric": "protonet"}),
    **{
        f"cmtl-{first}-{second}": (
            "cmtl",
            {"metric": "none", "pretrain_loss": first, "head_loss": second, "diagnostics": "tsne"},
        )
        for first in ("compression", "softmax")
        for second in ("compression", "softmax")
    },
}
CMTL_CHOICES: dict[str, Model] = {
    f"{label}-lr-{lr:.0e}": ("cmtl", {"metric": metric, "tune_lr": lr, "targets": "none"})
    for label, metric in (("cmtl", "gnn"), ("cmtl-pro", "protonet"))
    for lr in (1e-5, 1e-4, 1e-3)
}
# The baseline sees as many images as CMTL's first stage, and ProtoNet as many as both stages.
CMTL_CONTROLS: dict[str, Model] = {
    "protonet": (
        "protonet",
        SMALL_RESNET | {"temperature": 64, "steps": 6000, "ways": 8, "shots": 3, "queries": 4},
    ),
    "baseline": ("baseline", SMALL_RESNET | {"steps": 4000, "batch_size": 64}),
}

BLENDS: dict[str, Model] = {
    blend_label(ideas): ("blend", {"ideas": ideas})
    for count in range(len(IDEAS) + 1)
    for ideas in combinations(IDEAS, count)
}
# Of the mixtures of two ideas or more, the one with the best mean accuracy in the "-val" records.
BEST_BLEND = blend_label(("weighted", "mutual"))

_AT_84_PX = MAIN | {"mmbogec-p4": ("mmbogec", {"group": "p4", "width": 16})}
_ON_CUB = _only(MAIN, "protonet", "wpnet", "fan", "fan-control")
_PAPER_CONTROLS: dict[str, Model] = {
    "protonet-5way": ("protonet", {"ways": 5, "schedule": "cosine", "diagnostics": "ra"}),
    "wpnet-control": ("wpnet", {"weighting": "none", "triplet_weight": 0}),
    "mmbogec-control": ("mmbogec", {"layers": "none"}),
    "mmbogec-p4": ("mmbogec", {"group": "p4"}),
}
_PAPER = MAIN | ABLATIONS | _PAPER_CONTROLS
_PAPER_LAYERS: dict[str, Model] = {
    f"mmbogec-layers-{n.replace(',', '')}": ("mmbogec", {"layers": n}) for n in LAYER_SETS
}
_FAN_DATA = ("miniimagenet", "cifar-fs", "cub", "caltech256")
_FAN_PAPER = _only(_PAPER, "fan", "fan-control") | {
    "protonet-5way": (
        "protonet",
        _PAPER_CONTROLS["protonet-5way"][1] | {"image_size": 84, "test_episodes": 2500},
    )
}

EXPERIMENTS = [
    *_paper(_plain("protonet"), "miniimagenet"),
    *_runs(_plain("protonet"), "omniglot"),
    *_seeds(MAIN | SAME_WORK, [0]),
    *_runs(CMTL_CHOICES, "miniimagenet", "-val", test_split="val", test_episodes=30),
    *_runs(CMTL | CMTL_CONTROLS, "miniimagenet", "-to-samples", targets=SAMPLES),
    *_runs(BASELINES | _plain("pretrained"), "cifar-fs"),
    *_runs(
        BASELINES | _plain("protonet", "mmbogec"), "omniglot", "-short", steps=2000, test_ways=5
    ),
    *_runs(MAIN | SAME_WORK | ABLATIONS, "cifar-fs", "-short", steps=SHORT_STEPS),
    *_runs(CHOICES | BLENDS, "cifar-fs", "-val", steps=SHORT_STEPS, test_split="val"),
    *_seeds(MAIN | SAME_WORK, SEEDS[1:]),
    *_runs(_AT_84_PX | FAN_RIVALS, "miniimagenet"),
    *_runs(_ON_CUB | FAN_RIVALS, "cub-sample", ways=10, steps=SHORT_STEPS),
    *_seeds(_only(BLENDS, BEST_BLEND, blend_label(())), SEEDS),
    *_runs(_ON_CUB | FAN_RIVALS, "cub"),
    *_runs(_only(_ON_CUB, "protonet", "fan", "fan-control") | FAN_RIVALS, "caltech256"),
    *_runs(_only(MAIN, "mcp", "mcp-control"), "tieredimagenet"),
    *_paper(_FAN_PAPER, *_FAN_DATA),
    *_paper(_only(_PAPER, "wpnet", "wpnet-control"), "miniimagenet", "cub"),
    *_paper(_only(_PAPER, "mmbogec", "mmbogec-p4", "mmbogec-control"), "miniimagenet", "omniglot"),
    *_paper(_only(_PAPER, *(f"mmbogec-{d}" for d in OTHER_DISTANCES)), "miniimagenet"),
    *_paper(_PAPER_LAYERS, "miniimagenet"),
    *_paper(FAN_RIVALS, *_FAN_DATA, image_size=84, test_episodes=2500),
    *_paper(_plain("protonet"), "omniglot"),
    *_paper(FAN_RIVALS, "omniglot", queries=5, augment="none"),
    *_paper(CMTL, "miniimagenet"),
    *_paper(_only(_PAPER, "mcp", "mcp-control"), "miniimagenet", "tieredimagenet"),
    *_paper(_only(_PAPER, "mcp-position", "mcp-channel", "mcp-no-kl"), "miniimagenet"),
]

"""The experiments that the book reports, most valuable first.

A name is "<model>-<data>", followed by "-seed<n>", "-short", "-val", "-reduced" or
"-paper-<k>shot".
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from .recipes import Recipe, changed_settings, make_recipe
from .recipes.fast import SMALL_RESNET
from .records import EARLIER, RECORD, WEIGHTS, read_record
from .storage import results_dir

Model = tuple[str, dict[str, Any]]
SEEDS = (0, 1, 2)
SHORT_STEPS = 1000
TRIAL_STEPS = 600
# 10.6 TFLOP on CIFAR-FS, a third of what Adam needs for the published accuracy.
THIRD_STEPS = 1370
SAMPLES = ("eurosat-sample", "cropdisease30-sample", "isic-sample", "chestx-sample")


@dataclass(frozen=True)
class Experiment:
    """One recorded run. `weights` marks the headline runs, whose weights are kept too.

    The scale "reduced" trains a paper's own architecture by the `standard` recipe.
    """

    name: str
    method: str
    data: str
    scale: str = "standard"
    overrides: dict[str, Any] = field(default_factory=dict)
    weights: bool = False

    @property
    def recipe(self) -> Recipe:
        """The full settings."""
        if self.scale == "reduced":
            fast = make_recipe(self.method, self.data, "standard", **self.overrides)
            return replace(fast, scale="paper")
        return make_recipe(self.method, self.data, self.scale, **self.overrides)

    @property
    def needs_gpu(self) -> bool:
        """Whether it would take days on a CPU."""
        return self.scale in ("paper", "reduced")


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


def _seeds(
    models: dict[str, Model], data: str, seeds: Iterable[int], suffix: str = "", **shared: Any
) -> list[Experiment]:
    groups = (_runs(models, data, suffix + f"-seed{n}" * bool(n), seed=n, **shared) for n in seeds)
    return [experiment for group in groups for experiment in group]


def _paper(
    models: dict[str, Model], *data: str, shots: tuple[int, ...] = (5, 1), **shared: Any
) -> list[Experiment]:
    cases = [(name, k) for name in data for k in shots]
    groups = (_runs(models, d, f"-paper-{k}shot", "paper", shots=k, **shared) for d, k in cases)
    return [experiment for group in groups for experiment in group]


def _reduced(models: dict[str, Model], data: str, seed: int = 0) -> list[Experiment]:
    suffix = f"-reduced-seed{seed}" if seed else "-reduced"
    return _runs(models, data, suffix, "reduced", seed=seed)


def earlier_experiments() -> list[Experiment]:
    """Return the experiments that version 0.1 recorded, with the settings in their records."""
    experiments = []
    for path in sorted(results_dir().glob(f"{EARLIER}*/{RECORD}")):
        recipe = read_record(path.parent).recipe
        kind = recipe.method, recipe.data, recipe.scale
        name, weights = EARLIER + path.parent.name, path.with_name(WEIGHTS).exists()
        experiments.append(Experiment(name, *kind, changed_settings(recipe), weights))
    return experiments


WITH_WEIGHTS = {
    *(f"protonet-miniimagenet-paper-{k}shot" for k in (1, 5)),
    *(f"{label}-miniimagenet-reduced" for label in ("mcp", "mcp-control")),
    *(f"protonet-{data}" for data in ("omniglot", "cifar-fs")),
    *(f"{label}-miniimagenet" for label in ("protonet", "wpnet", "mmbogec", "mcp")),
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
# The paper's own comparison keeps the width. The temperature stays an eighth of a feature's length.
SAME_WIDTH: dict[str, Model] = {
    "mmbogec-p4-16": ("mmbogec", {"group": "p4", "temperature": 200}),
    "mmbogec-plain-16": ("mmbogec", {"layers": "none", "plain_width": 16, "temperature": 50}),
}
LAYER_SETS = ("1", "2", "3", "4", "1,2", "1,2,3")
OTHER_DISTANCES = ("cosine", "manhattan", "chebyshev")
ABLATIONS: dict[str, Model] = {
    "fan-no-error": ("fan", {"squared_error": "none"}),
    "fan-summed": ("fan", {"squared_error": "sum", "error_weight": 1}),
    "wpnet-weights": ("wpnet", {"triplet_weight": 0, "diagnostics": "faulty_supports"}),
    "wpnet-triplet": ("wpnet", {"weighting": "none", "diagnostics": "faulty_supports"}),
    "wpnet-unhinged": ("wpnet", {"hinge": False}),
    **{f"wpnet-{d}": ("wpnet", {"weighting": d}) for d in ("manhattan", "euclidean", "chebyshev")},
    "mcp-position": ("mcp", {"students": "position"}),
    "mcp-channel": ("mcp", {"students": "channel"}),
    "mcp-no-kl": ("mcp", {"kl_weight": 0, "diagnostics": "train_gap"}),
    "mcp-prototypes": ("mcp", {"head": "prototypes"}),
    "mcp-prototypes-control": ("mcp", {"head": "prototypes", "students": "none"}),
    "mmbogec-p4-16": ("mmbogec", {"group": "p4", "temperature": 32}),
    "mmbogec-plain-16": ("mmbogec", {"layers": "none", "plain_width": 16, "temperature": 8}),
    "mmbogec-invariant": ("mmbogec", {"invariant": True, "temperature": 2}),
    # The paper has no temperature, so its distances are compared without one.
    "mmbogec-unscaled": ("mmbogec", {"temperature": 1}),
    **{f"mmbogec-{d}": ("mmbogec", {"distance": d, "temperature": 1}) for d in OTHER_DISTANCES},
    **{
        f"mmbogec-layers-{layers.replace(',', '')}": (
            "mmbogec",
            {"layers": layers, "plain_width": 16, "temperature": 64 if "4" in layers else 8},
        )
        for layers in LAYER_SETS
    },
}
# The default recipe, and the same with one thing changed. Where that changes a step's work, the
# number of steps makes up for it.
_CHANGES: dict[str, dict[str, Any]] = {
    "default": {},
    "adam": {"optimizer": "adam"},
    "adamw": {"optimizer": "adamw", "weight_decay": 0.05},
    "cosine": {"schedule": "cosine"},
    "one-split": {"splits": 1, "one_shot_splits": 0},
    "no-one-shot": {"one_shot_splits": 0},
    "no-class-loss": {"class_loss": 0},
    "unfrozen": {"freeze_blocks": "none", "steps": 470},
    "unscaled": {"temperature": 1},
    "crop": {"augment": "flip,crop"},
    "pretrained": {"pretrain.steps": 280, "steps": 300},
}
INGREDIENTS: dict[str, Model] = {f"protonet-{n}": ("protonet", c) for n, c in _CHANGES.items()}
INGREDIENTS_AT_84_PX: dict[str, Model] = {
    "protonet-default": ("protonet", {"steps": 300}),
    "protonet-full-size": ("protonet", {"steps": 170, "early_sizes": "none"}),
    "protonet-no-class-loss": ("protonet", {"steps": 300, "class_loss": 0}),
    "protonet-more-class-loss": ("protonet", {"steps": 300, "class_loss": 3}),
}
# What the papers leave open is tried on validation classes, and each control gets as many tries.
_FAN_TRIAL = {"pretrain.steps": 480, "train.steps": 120, "stem_stride": 2}
CHOICES: dict[str, Model] = {
    **{
        f"mcp-{kind}": ("mcp", {"channel_attention": kind})
        for kind in ("squeeze", "scaled", "unscaled")
    },
    "mcp-control-fixed": ("mcp", {"students": "none"}),
    **{
        f"mcp-control-{scaling}": ("mcp", {"students": "none", "scaling": scaling})
        for scaling in ("none", "learned")
    },
    **{f"fan-weight-{w}": ("fan", _FAN_TRIAL | {"error_weight": w}) for w in (1, 10, 100)},
    **{
        f"fan-control-lr-{lr}": ("fan", _FAN_TRIAL | MAIN["fan-control"][1] | {"train.muon_lr": lr})
        for lr in (0.005, 0.02, 0.08)
    },
    **{f"wpnet-lambda-{w}": ("wpnet", {"triplet_weight": w}) for w in (0.01, 0.1, 1)},
}
FAN_RIVALS = _plain("matching", "relation", "maml")
BASELINES = FAN_RIVALS | _plain("baseline", "baseline++", "simpleshot", "gnn", "dn4")

_CMTL_LOSSES: dict[str, Model] = {
    f"cmtl-{first}-{second}": (
        "cmtl",
        {"metric": "none", "pretrain_loss": first, "head_loss": second, "diagnostics": "tsne"},
    )
    for first in ("compression", "softmax")
    for second in ("compression", "softmax")
}
CMTL: dict[str, Model] = {
    "cmtl": ("cmtl", {"diagnostics": "tsne,transform_pairs"}),
    "cmtl-pro": ("cmtl", {"metric": "protonet"}),
    **_CMTL_LOSSES,
}
CMTL_CHOICES: dict[str, Model] = {
    f"cmtl-{norm}-lr-{lr:.0e}": ("cmtl", {"tune_norm": norm, "tune_lr": lr, "targets": "none"})
    for norm in ("task", "stored")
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

_ON_MINI = MAIN | SAME_WIDTH
_ON_CUB = _only(MAIN, "protonet", "wpnet", "fan", "fan-control")
_PAPER_CONTROLS: dict[str, Model] = {
    "wpnet-control": ("wpnet", {"weighting": "none", "triplet_weight": 0}),
    "mmbogec-control": ("mmbogec", {"layers": "none"}),
    "mmbogec-p4": ("mmbogec", {"group": "p4"}),
}
_PAPER = MAIN | ABLATIONS | _PAPER_CONTROLS
_PAPER_LAYERS: dict[str, Model] = {
    f"mmbogec-layers-{n.replace(',', '')}": ("mmbogec", {"layers": n}) for n in LAYER_SETS
}
_GROUPS = _only(_PAPER, "mmbogec", "mmbogec-p4", "mmbogec-control")
_TWENTY_WAYS = {f"{label}-20way": model for label, model in _GROUPS.items()}
_FAN_DATA = ("miniimagenet", "cifar-fs", "cub", "caltech256")
_FAN_PAPER = _only(_PAPER, "fan", "fan-control") | {
    "protonet-ra": ("protonet", {"image_size": 84, "test_episodes": 2500, "diagnostics": "ra"})
}

_MAIN_CMTL = _only(CMTL, "cmtl", "cmtl-pro") | CMTL_CONTROLS
_TRIAL: dict[str, Any] = {"test_split": "val", "validations": 1, "diagnostics": "none"}

# Each paper's own architecture and its control, cut to a minute or two of an H100.
_RESNET12 = {
    "backbone": "resnet12",
    "temperature": 64,
    "class_loss": 0,
    "freeze_blocks": (),
    "muon_decay": 0.05,
    "validations": 4,
    "pretrain.steps": 8000,
    "pretrain.muon_lr": 0.05,
    "train.steps": 1000,
    "train.early_sizes": (),
    "train.muon_lr": 0.005,
    "train.lr": 1e-3,
}
_WIDE = {"width": 64, "plain_width": 64, "steps": 6000, "muon_decay": 0.05}
_TWO_POOLS = {"pools": 2, "neighbours": 1, "steps": 5000, "muon_decay": 0.05, "test_episodes": 600}
_RESNET10 = {"backbone": "resnet10", "image_size": 128, "targets": SAMPLES, "test_shots": 5}
_RESNET10 |= {"test_episodes": 50, "validations": 2}
REAL_SIZE: dict[str, Model] = {
    "fan": ("fan", {}),
    "fan-control": MAIN["fan-control"],
    "wpnet": ("wpnet", _RESNET12),
    "wpnet-control": ("wpnet", _RESNET12 | _PAPER_CONTROLS["wpnet-control"][1]),
    "mmbogec": ("mmbogec", _WIDE | {"temperature": 1600}),
    "mmbogec-control": ("mmbogec", _WIDE | {"layers": "none", "temperature": 200}),
    "mcp": ("mcp", _TWO_POOLS),
    "mcp-control": ("mcp", _TWO_POOLS | {"students": "none"}),
    "cmtl": ("cmtl", _RESNET10 | {"tune_blocks": 5, "redraw": True}),
    # Plain transfer: the same network and pre-training, with none of CMTL's three ideas.
    "cmtl-control": (
        "cmtl",
        _RESNET10 | {"metric": "none", "pretrain_loss": "linear", "head_loss": "linear"},
    ),
}
_CMTL_AT_1_SHOT: dict[str, Model] = {
    f"{label}-1shot": (method, own | {"test_shots": 1})
    for label, (method, own) in _only(REAL_SIZE, "cmtl", "cmtl-control").items()
}

# Together these fit 20 minutes of an H100, and give every chapter a record from a GPU.
FIRST_ON_A_GPU = [
    *_paper(_plain("protonet"), "miniimagenet", shots=(5,)),
    *_reduced(REAL_SIZE, "miniimagenet"),
]
_LATER_ON_A_GPU = [
    *_paper(_plain("protonet"), "miniimagenet", shots=(1,)),
    *_reduced(_CMTL_AT_1_SHOT, "miniimagenet"),
    # The papers' full lengths, shortest first.
    *_paper(_FAN_PAPER, "miniimagenet"),
    *_paper(_only(_PAPER, "wpnet", "wpnet-control"), "miniimagenet"),
    *_paper(_GROUPS, "miniimagenet"),
    *_paper(_only(_PAPER, "mcp", "mcp-control"), "miniimagenet"),
    *_paper(_only(CMTL, "cmtl", "cmtl-pro"), "miniimagenet"),
    *_paper(_FAN_PAPER | _only(_PAPER, "wpnet", "wpnet-control"), "cub"),
    *(each for seed in SEEDS[1:] for each in _reduced(REAL_SIZE, "miniimagenet", seed)),
    # The ablations, the rivals and the other data sets.
    *_paper(_only(_PAPER, *(f"mmbogec-{d}" for d in OTHER_DISTANCES)), "miniimagenet"),
    *_paper(_PAPER_LAYERS, "miniimagenet"),
    *_paper(_only(_PAPER, "mcp-position", "mcp-channel", "mcp-no-kl"), "miniimagenet"),
    *_paper(_CMTL_LOSSES, "miniimagenet"),
    *_paper(_FAN_PAPER, "cifar-fs", "caltech256"),
    *_paper(FAN_RIVALS, *_FAN_DATA, image_size=84, test_episodes=2500),
    *_paper(_GROUPS | _plain("protonet"), "omniglot"),
    *_paper(_TWENTY_WAYS, "omniglot", ways=20, test_ways=20),
    *_paper(FAN_RIVALS, "omniglot", queries=5, augment="none"),
    *_paper(_only(_PAPER, "mcp", "mcp-control"), "tieredimagenet"),
]

EXPERIMENTS = [
    *FIRST_ON_A_GPU,
    *_LATER_ON_A_GPU,
    *_seeds(_ON_MINI, "miniimagenet", [0]),
    *_runs(_plain("protonet", "mmbogec"), "omniglot"),
    *_seeds(MAIN | SAME_WORK, "cifar-fs", [0]),
    *_runs(_plain("protonet"), "cifar-fs", "-third", steps=THIRD_STEPS),
    *_runs(INGREDIENTS, "cifar-fs", "-val", steps=TRIAL_STEPS, **_TRIAL),
    *_runs(INGREDIENTS_AT_84_PX, "miniimagenet", "-val", muon_decay=0.03, **_TRIAL),
    *_runs(CHOICES, "cifar-fs", "-val", steps=TRIAL_STEPS, **_TRIAL),
    *_runs(CMTL_CHOICES, "miniimagenet", "-val", test_split="val", test_episodes=30),
    *_runs(CMTL | CMTL_CONTROLS, "miniimagenet", "-to-samples", targets=SAMPLES),
    *_seeds(_ON_CUB, "cub", [0]),
    *_seeds(_ON_MINI, "miniimagenet", SEEDS[1:]),
    *_seeds(_MAIN_CMTL, "miniimagenet", SEEDS[1:], "-to-samples", targets=SAMPLES),
    *_seeds(_ON_CUB, "cub", SEEDS[1:]),
    *_seeds(MAIN | SAME_WORK, "cifar-fs", SEEDS[1:]),
    *_runs(MAIN | ABLATIONS, "cifar-fs", "-short", steps=SHORT_STEPS),
    *_runs(BASELINES | _plain("pretrained"), "cifar-fs"),
    *_runs(BASELINES, "miniimagenet"),
    *_runs(BASELINES, "cub"),
]

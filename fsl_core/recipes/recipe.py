"""A recipe: every setting of one run, from the data to the test."""

import copy
import typing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ..data import public_name
from ..errors import FewShotError, choose
from ..imageset import ImageSet
from ..limits import (
    MAX_EPISODES,
    MAX_IMAGE_SIZE,
    MAX_SEED,
    MIN_EPISODES,
    MIN_IMAGE_SIZE,
    require_within,
)
from ..methods import METHODS, Method
from ..results import Protocol
from ..training.stage import Stage
from . import own_code
from .options import (
    FROM_THE_RUN,
    REQUIRED,
    arguments,
    convert,
    default_options,
    flag,
    option_types,
    tuples,
)

PRETRAIN = "pretrain"
_COMMAND_FLAGS = ("method", "data", "scale", "out", "device", "compile", "time_limit")
# What a method did before it had each of these options. A stored recipe that lacks one
# means this.
BEFORE_THE_OPTION: dict[str, dict[str, Any]] = {
    "cmtl": {
        "fusion_scale": 5.0,
        "tune_norm": "stored",
        "mixing": "one",
        "every_edge": True,
    },
    "gnn": {"every_edge": True},
    "dn4": {"scaling": "none"},
    "maml": {"start": "uniform"},
    "mcp": {"scaling": "none", "channel_attention": "unscaled"},
}


@dataclass(frozen=True)
class Recipe:
    """The method with its `options`, the stages that train it, and the episodes that
    test it.

    Every pair of `test_ways` and `test_shots` is tested. `seed` drives the initial
    weights and the training batches only, so that runs with different seeds share their
    test episodes. A `test_split` of "val" is for choosing settings. `targets` are other
    data sets, tested in place of the training data's own test classes. `init` is a
    finished run, by its folder or its experiment's name, from whose backbone training
    starts.
    """

    method: str
    data: str
    scale: str
    options: dict[str, Any] = field(default_factory=dict)
    stages: tuple[Stage, ...] = ()
    image_size: int = 84
    seed: int = 0
    val_episodes: int = 300
    test_ways: tuple[int, ...] = (5,)
    test_shots: tuple[int, ...] = (1, 5)
    test_queries: int = 15
    test_episodes: int = 2000
    test_seed: int = 0
    test_split: str = "test"
    targets: tuple[str, ...] = ()
    diagnostics: tuple[str, ...] = ()
    init: str = ""
    # A fingerprint of the user's own method or backbone, if there is one.
    own_code: str = ""
    # Those objects, by the names that stand for them in `method` and `options`.
    own: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # What `override` was given, as against the defaults, which a stored recipe may
    # lack.
    given: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        choose("test_split", self.test_split, dict.fromkeys(("test", "val")))
        if not (self.test_ways and self.test_shots):
            raise FewShotError(
                "test_ways and test_shots each need a value, such as 5 or 1,5."
            )

    def require_within_limits(self) -> None:
        """Refuse settings that could exhaust a machine.

        A stored recipe opens whatever it holds.
        """
        require_within("image size", self.image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
        for seed in (self.seed, self.test_seed):
            require_within("seed", seed, 0, MAX_SEED)
        for episodes in (self.val_episodes, self.test_episodes):
            require_within("number of episodes", episodes, MIN_EPISODES, MAX_EPISODES)

    @property
    def tests(self) -> list[Protocol]:
        """The protocols of the final test."""
        rest = self.test_queries, self.test_episodes, self.test_seed
        return [
            Protocol(ways, shots, *rest)
            for ways in self.test_ways
            for shots in self.test_shots
        ]

    def tests_on(self, data: ImageSet) -> list[Protocol]:
        """Return `tests`, with fewer queries on a target whose smallest class cannot
        supply all.
        """
        spare = int(data.class_sizes.min(initial=10**9)) - max(self.test_shots)
        if self.targets and 0 < spare < self.test_queries:
            return replace(self, test_queries=spare).tests
        return self.tests

    def public(self) -> "Recipe":
        """Return a copy that names its data without any local path."""
        targets = tuple(map(public_name, self.targets))
        init = Path(self.init).expanduser().resolve().name if self.init else ""
        return replace(self, data=public_name(self.data), targets=targets, init=init)

    @property
    def validation(self) -> Protocol:
        """The hardest of the tests' shapes, drawn from the validation classes."""
        ways = max(self.test_ways)
        shots = min(self.test_shots)
        return Protocol(
            ways, shots, self.test_queries, self.val_episodes, self.test_seed
        )

    @property
    def kind(self) -> type[Method]:
        """The method's class."""
        if own_code.is_own(self.method):
            return self._own(self.method)
        return choose("method", self.method, METHODS)

    def _own(self, name: str) -> Any:
        if name not in self.own:
            name = name.removeprefix(own_code.PREFIX)
            raise FewShotError(
                f"This run used your own {name}, and opening a record runs no code. "
                f"Pass --code FILE.py, or in Python `load_method({name})`."
            )
        return self.own[name]

    def with_code(self, *things: Any) -> "Recipe":
        """Return a copy that knows the user's classes, given as such or by their Python
        files.
        """
        return replace(self, own=self.own | own_code.by_name(things))

    def _stamped(self) -> "Recipe":
        names = filter(own_code.is_own, [self.method, self.options.get("backbone", "")])
        return replace(self, own_code=own_code.digest(map(self._own, names)))

    def with_method(self, kind: type[Method]) -> "Recipe":
        """Return a copy that trains the user's class, with those options that it takes
        too.
        """
        if not (isinstance(kind, type) and issubclass(kind, Method)):
            raise FewShotError(f"{kind!r} must be a subclass of fsl_core.Method.")
        options = option_types(kind)
        if clashes := options.keys() & {*_RECIPE_TYPES, *_STAGE_TYPES, *_COMMAND_FLAGS}:
            raise FewShotError(
                f"{kind.__name__}'s argument {min(clashes)!r} has the name of one of "
                "the run's own settings. Rename it."
            )
        inherited = {
            name: value for name, value in self.options.items() if name in options
        }
        recipe = replace(
            self.with_code(kind),
            method=own_code.name_of(kind),
            options=default_options(kind) | inherited,
        )
        return recipe._stamped()

    def build(self, classes: int, kind: type[Method] | None = None) -> Method:
        """Return the untrained method, or a subclass `kind`, with seeded weights."""
        recipe = self.with_method(kind) if kind else self
        wanted = arguments(recipe.kind)
        from_the_run = dict(zip(FROM_THE_RUN, (classes, self.image_size), strict=True))
        values = {name: value for name, value in from_the_run.items() if name in wanted}
        values |= recipe.options
        for name, argument in wanted.items():
            if argument.default is REQUIRED and name not in values:
                raise FewShotError(
                    f"{recipe.kind.__name__} needs {flag(name)}, or a default."
                )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            if own_code.is_own(values.get("backbone")):
                backbone = recipe._own(recipe.options["backbone"])
                # A module that is already built keeps its weights, and is itself left
                # as it is.
                is_built = isinstance(backbone, torch.nn.Module)
                values["backbone"] = copy.deepcopy(backbone) if is_built else backbone()
            return recipe.kind(**values)

    def training_until(self, stage: Stage) -> dict[str, Any]:
        """Return every setting on which the weights depend at the end of `stage`."""
        ignored = self.kind.ignored_by.get(stage.name, ())
        return {
            "method": [self.method, self.own_code],
            "options": {
                name: v for name, v in self.options.items() if name not in ignored
            },
            "stages": [asdict(s) for s in self.stages[: self.stages.index(stage) + 1]],
            "image_size": self.image_size,
            "seed": self.seed,
            "validation": asdict(self.validation),
        }

    def settings(self) -> dict[str, Any]:
        """Return every setting by the name that overrides it."""
        flat = {name: getattr(self, name) for name in _RECIPE_TYPES} | self.options
        for stage in self.stages:
            prefix = f"{stage.name}." if len(self.stages) > 1 else ""
            flat |= {prefix + name: getattr(stage, name) for name in _STAGE_TYPES}
        return flat

    def has(self, setting: str) -> bool:
        """Return whether `override` knows a setting."""
        return setting in self.settings() or (
            setting in _STAGE_TYPES and bool(self.stages)
        )

    def override(self, **settings: Any) -> "Recipe":
        """Return a copy with other settings, given as values or as a command line's
        text.

        A stage's setting applies to every stage, unless it is written
        "<stage>.<setting>". "pretrain.steps" adds a pre-training stage, or with 0
        removes it.
        """
        recipe = replace(self, given=self.given | settings)
        options = option_types(self.kind)
        if self.stages and (key := f"{PRETRAIN}.steps") in settings:
            wanted = convert(key, settings[key], int) != 0
            recipe = recipe._with_pretraining(wanted)
            if not wanted:
                del settings[key]
        # A setting for one stage comes last, so that it wins over one for all stages.
        for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):
            stage_name, _, name = key.rpartition(".")
            if name in _STAGE_TYPES and any(
                stage_name in ("", s.name) for s in recipe.stages
            ):
                change = {name: convert(key, value, _STAGE_TYPES[name])}
                stages = [
                    replace(stage, **change)
                    if stage_name in ("", stage.name)
                    else stage
                    for stage in recipe.stages
                ]
                recipe = replace(recipe, stages=tuple(stages))
            elif key in _RECIPE_TYPES:
                recipe = replace(
                    recipe, **{key: convert(key, value, _RECIPE_TYPES[key])}
                )
            elif key == "backbone" and key in options:
                recipe = recipe._with_backbone(value)
            elif key in options:
                change = {key: convert(key, value, options[key])}
                recipe = replace(recipe, options=recipe.options | change)
            elif stage_name == PRETRAIN and name in _STAGE_TYPES and self.stages:
                raise FewShotError(f"{flag(key)} needs --{PRETRAIN}.steps above 0.")
            else:
                flags = ", ".join(map(flag, self.settings()))
                raise FewShotError(
                    f"{self.method} has no setting {flag(key)}. It has: {flags}."
                )
        recipe.require_within_limits()
        return recipe

    def _with_backbone(self, value: Any) -> "Recipe":
        recipe = self
        if (thing := own_code.supplied(value)) is not None:
            recipe = self.with_code(thing)
            value = own_code.name_of(thing)
        return replace(recipe, options=self.options | {"backbone": value})._stamped()

    def _with_pretraining(self, wanted: bool) -> "Recipe":
        own = tuple(stage for stage in self.stages if stage.name != PRETRAIN)
        if not wanted:
            return replace(self, stages=own)
        if own != self.stages:
            return self
        # It starts out with the optimiser and the augmentation of the stage that
        # follows it.
        first = replace(own[0], name=PRETRAIN, batch_size=128, patience=0)
        first = replace(first, class_loss=0.0, freeze_norm_after=0)
        return replace(self, stages=(first, *own))

    def to_json(self) -> dict[str, Any]:
        """Return the form stored in a record, with the stages by name."""
        entry = asdict(replace(self, given={}, own={}))
        del entry["given"], entry["own"]
        return entry | {"stages": {stage.name: asdict(stage) for stage in self.stages}}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Recipe":
        """Read what `to_json` wrote.

        A setting that it lacks takes the value that it had then.
        """
        stages = tuple(Stage(**tuples(stage)) for stage in entry["stages"].values())
        method = entry["method"]
        options = default_options(METHODS[method]) if method in METHODS else {}
        options |= BEFORE_THE_OPTION.get(method, {})
        options |= tuples(entry["options"])
        return replace(cls(**tuples(entry)), stages=stages, options=options)


_STAGE_TYPES = {
    name: kind for name, kind in typing.get_type_hints(Stage).items() if name != "name"
}
_RECIPE_TYPES = {
    name: kind
    for name, kind in typing.get_type_hints(Recipe).items()
    if name
    not in ("method", "data", "scale", "options", "stages", "given", "own", "own_code")
}

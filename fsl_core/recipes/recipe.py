"""A recipe: every setting of one run, from the data to the test."""

import inspect
import math
import types
import typing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ..data import ImageSet, public_name
from ..errors import FewShotError, choose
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
from ..training import Stage

# A method's constructor may ask for these; the run supplies them, so they are not settings.
FROM_THE_RUN = ("classes", "image_size")
PRETRAIN = "pretrain"
# What a method did before it had each of these options. A stored recipe that lacks one means this.
BEFORE_THE_OPTION: dict[str, dict[str, Any]] = {
    "cmtl": {"fusion_scale": 5.0, "tune_norm": "stored", "mixing": "one"},
    "dn4": {"scaling": "none"},
    "maml": {"start": "uniform"},
    "mcp": {"scaling": "none", "channel_attention": "unscaled"},
}


def method_options(method: str) -> dict[str, inspect.Parameter]:
    """Return a method's own settings: its constructor's arguments."""
    parameters = inspect.signature(choose("method", method, METHODS)).parameters
    return {name: value for name, value in parameters.items() if name not in FROM_THE_RUN}


def method_is_sized(method: str) -> bool:
    """Return whether a method is built for one image size."""
    return "image_size" in inspect.signature(METHODS[method]).parameters


def default_options(method: str) -> dict[str, Any]:
    """Return the values that a method's constructor gives its settings."""
    return {name: option.default for name, option in method_options(method).items()}


@dataclass(frozen=True)
class Recipe:
    """The method with its `options`, the stages that train it, and the episodes that test it.

    Every pair of `test_ways` and `test_shots` is tested. `seed` drives the initial weights and
    the training batches only, so that runs with different seeds share their test episodes.
    A `test_split` of "val" is for choosing settings. `targets` are other data sets, tested in
    place of the training data's own test classes. `init` is a finished run, by its folder or its
    experiment's name, from whose backbone training starts.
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
    # What `override` was given, as against the defaults, which a stored recipe may lack.
    given: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        choose("test_split", self.test_split, dict.fromkeys(("test", "val")))
        if not (self.test_ways and self.test_shots):
            raise FewShotError("test_ways and test_shots each need a value, such as 5 or 1,5.")

    def require_within_limits(self) -> None:
        """Refuse settings that could exhaust a machine. A stored recipe opens whatever it holds."""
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
            Protocol(ways, shots, *rest) for ways in self.test_ways for shots in self.test_shots
        ]

    def tests_on(self, data: ImageSet) -> list[Protocol]:
        """Return `tests`, with fewer queries on a target whose smallest class cannot supply all."""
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
        ways, shots = max(self.test_ways), min(self.test_shots)
        return Protocol(ways, shots, self.test_queries, self.val_episodes, self.test_seed)

    def build(self, classes: int, kind: type[Method] | None = None) -> Method:
        """Return the untrained method, or a subclass `kind` of it, with seeded weights."""
        registered = choose("method", self.method, METHODS)
        wanted = inspect.signature(registered).parameters
        known = {"classes": classes, "image_size": self.image_size}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            given = {name: value for name, value in known.items() if name in wanted}
            return (kind or registered)(**given, **self.options)

    def training_until(self, stage: Stage) -> dict[str, Any]:
        """Return every setting on which the weights depend at the end of `stage`."""
        ignored = METHODS[self.method].ignored_by.get(stage.name, ())
        return {
            "method": self.method,
            "options": {name: v for name, v in self.options.items() if name not in ignored},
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
        return setting in self.settings() or (setting in _STAGE_TYPES and bool(self.stages))

    def override(self, **settings: Any) -> "Recipe":
        """Return a copy with other settings, given as values or as a command line's text.

        A stage's setting applies to every stage, unless it is written "<stage>.<setting>".
        "pretrain.steps" adds a pre-training stage, or with 0 removes it.
        """
        recipe = replace(self, given=self.given | settings)
        options = method_options(self.method)
        if self.stages and (key := f"{PRETRAIN}.steps") in settings:
            wanted = _convert(key, settings[key], int) != 0
            recipe = recipe._with_pretraining(wanted)
            if not wanted:
                del settings[key]
        # A setting for one stage comes last, so that it wins over one for all stages.
        for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):
            stage_name, _, name = key.rpartition(".")
            if name in _STAGE_TYPES and any(stage_name in ("", s.name) for s in recipe.stages):
                change = {name: _convert(key, value, _STAGE_TYPES[name])}
                stages = [
                    replace(stage, **change) if stage_name in ("", stage.name) else stage
                    for stage in recipe.stages
                ]
                recipe = replace(recipe, stages=tuple(stages))
            elif key in _RECIPE_TYPES:
                recipe = replace(recipe, **{key: _convert(key, value, _RECIPE_TYPES[key])})
            elif key in options:
                change = {key: _convert(key, value, options[key].annotation)}
                recipe = replace(recipe, options=recipe.options | change)
            elif stage_name == PRETRAIN and name in _STAGE_TYPES and self.stages:
                raise FewShotError(f"{flag(key)} needs --{PRETRAIN}.steps above 0.")
            else:
                flags = ", ".join(map(flag, self.settings()))
                raise FewShotError(f"{self.method} has no setting {flag(key)}. It has: {flags}.")
        recipe.require_within_limits()
        return recipe

    def _with_pretraining(self, wanted: bool) -> "Recipe":
        own = tuple(stage for stage in self.stages if stage.name != PRETRAIN)
        if not wanted:
            return replace(self, stages=own)
        if own != self.stages:
            return self
        # It starts out with the optimiser and the augmentation of the stage that follows it.
        first = replace(own[0], name=PRETRAIN, batch_size=128, patience=0)
        first = replace(first, class_loss=0.0, freeze_norm_after=0)
        return replace(self, stages=(first, *own))

    def to_json(self) -> dict[str, Any]:
        """Return the form stored in a record, with the stages by name."""
        entry = {name: value for name, value in asdict(self).items() if name != "given"}
        return entry | {"stages": {stage.name: asdict(stage) for stage in self.stages}}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Recipe":
        """Read what `to_json` wrote. A setting that it lacks takes the value that it had then."""
        stages = tuple(Stage(**_tuples(stage)) for stage in entry["stages"].values())
        method = entry["method"]
        options = default_options(method) | BEFORE_THE_OPTION.get(method, {})
        options |= _tuples(entry["options"])
        return replace(cls(**_tuples(entry)), stages=stages, options=options)


_STAGE_TYPES = {name: kind for name, kind in typing.get_type_hints(Stage).items() if name != "name"}
_RECIPE_TYPES = {
    name: kind
    for name, kind in typing.get_type_hints(Recipe).items()
    if name not in ("method", "data", "scale", "options", "stages", "given")
}


def _tuples(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def flag(name: str) -> str:
    """Return a setting's name on the command line."""
    return "--" + name.replace("_", "-")


def as_text(value: Any) -> str:
    """Return a setting's value as the command line writes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _convert(name: str, value: Any, kind: Any) -> Any:
    text = as_text(value)
    if isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is tuple:
        items = [] if text == "none" else text.split(",")
        return tuple(_convert(name, item.strip(), typing.get_args(kind)[0]) for item in items)
    if kind is bool:
        return choose(f"value of {flag(name)}", text.lower(), {"true": True, "false": False})
    try:
        converted = kind(text)
        if kind is str or math.isfinite(converted):
            return converted
    except ValueError:
        pass
    wanted = "a whole number" if kind is int else "a number"
    raise FewShotError(f"{flag(name)} needs {wanted}, not {text!r}.")

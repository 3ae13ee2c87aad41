"""From a method, a data set and a scale to the full settings of a run."""

import shlex
from dataclasses import replace
from typing import Any

from ..errors import choose
from ..methods import METHODS, Method
from . import own_code
from .catalogue import CATALOGUE, PLAIN
from .options import as_text, default_options, flag
from .recipe import PRETRAIN, Recipe
from .scales import SCALES, shared_settings

__all__ = [
    "SCALES",
    "Recipe",
    "carry_on",
    "changed_settings",
    "command",
    "follows_paper",
    "make_recipe",
]


def _defaults(method: str | type[Method], data: str, scale: str, shots: int) -> Recipe:
    """A user's method has the settings of the nearest one of ours that it extends."""
    choose("scale", scale, dict.fromkeys(SCALES))
    if isinstance(method, str):
        entry = choose("method", method, CATALOGUE)
        recipe = Recipe(
            method, data, scale, default_options(METHODS[method]), entry.stages
        )
    else:
        names = {kind: name for name, kind in METHODS.items()}
        parents = [
            names[kind] for kind in getattr(method, "__mro__", ()) if kind in names
        ]
        entry = CATALOGUE[parents[0]] if parents else PLAIN
        recipe = Recipe("", data, scale, {}, entry.stages).with_method(method)
    for settings in (shared_settings(data, scale), entry.settings(data, scale, shots)):
        # "pretrain.steps" adds the stage that the other settings with a dot belong to.
        known = {
            name: v for name, v in settings.items() if recipe.has(name) or "." in name
        }
        recipe = recipe.override(**known)
    return replace(recipe, given={})


def _shots(recipe: Recipe) -> int:
    return recipe.stages[-1].shots if recipe.stages else 5


def make_recipe(
    method: str | type[Method], data: str, scale: str = "standard", **overrides: Any
) -> Recipe:
    """Return a method's recipe for a data set's name or path, with any setting
    overridden.

    `method` is a name, your own subclass of `Method`, or "file.py:Class". A `backbone`
    is a name, "timm/<name>", your own module or a function that builds it, or
    "file.py:Name".
    """
    kind = own_code.supplied(method) or method
    if (backbone := own_code.supplied(overrides.get("backbone", ""))) is not None:
        overrides["backbone"] = backbone
    # A paper's protocol depends on the shot count, so that is settled first.
    shots = _shots(_defaults(kind, str(data), scale, 5).override(**overrides))
    return _defaults(kind, str(data), scale, shots).override(**overrides)


def follows_paper(recipe: Recipe) -> bool:
    """Return whether a recipe has its paper's data, optimisers and stages, at full
    length.
    """
    if recipe.own_code:
        return False
    paper = _defaults(recipe.method, recipe.data, "paper", _shots(recipe))
    if recipe.init or len(recipe.stages) != len(paper.stages):
        return False
    stages = list(zip(recipe.stages, paper.stages, strict=True))
    sizes = ("steps", "ways", "queries", "batch_size", "tasks")
    return (
        recipe.data in CATALOGUE[recipe.method].paper_data
        and set(recipe.targets) <= set(paper.targets)
        and recipe.image_size >= paper.image_size
        and recipe.test_episodes >= paper.test_episodes
        and all(
            getattr(a, size) >= getattr(b, size) for a, b in stages for size in sizes
        )
        and all(a.patience in (0, b.patience) for a, b in stages)
        and all(a.optimizer == b.optimizer for a, b in stages)
        and not any(stage.early_sizes or stage.freeze_blocks for stage in recipe.stages)
    )


def changed_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the fewest overrides from which `make_recipe` gives this recipe."""
    kind = recipe.method, recipe.data, recipe.scale
    settings = recipe.settings()
    usual = make_recipe(*kind).settings()
    # Pre-training and the shots decide what the other settings' names and defaults are.
    changed: dict[str, Any] = {}
    key = f"{PRETRAIN}.steps"
    if settings.get(key) != usual.get(key):
        changed[key] = settings.get(key, 0)
    usual = make_recipe(*kind, **changed).settings()
    changed |= {
        n: v
        for n, v in settings.items()
        if n.split(".")[-1] == "shots" and v != usual[n]
    }
    usual = make_recipe(*kind, **changed).settings()
    return changed | {
        name: value for name, value in settings.items() if value != usual[name]
    }


def carry_on(recipe: Recipe, stored: Recipe) -> Recipe:
    """Return `stored`, changed only by what was asked of `recipe` and not by today's
    defaults.
    """
    if (recipe.method, recipe.scale) != (stored.method, stored.scale):
        return recipe
    explained = make_recipe(
        recipe.method, recipe.data, recipe.scale, **recipe.given
    ).settings()
    # A recipe may also have been edited without `override`.
    edited = {n: v for n, v in recipe.settings().items() if v != explained.get(n)}
    return replace(stored, data=recipe.data).override(**recipe.given | edited)


def command(recipe: Recipe, out: str = "run") -> str:
    """Return the shortest command that runs this recipe."""
    if recipe.own_code:
        return "the command or the cell that made this run"
    recipe = recipe.public()
    changed = changed_settings(recipe)
    flags = [
        word for name, value in changed.items() for word in (flag(name), as_text(value))
    ]
    start = [
        "fsl",
        "run",
        recipe.method,
        "--data",
        recipe.data,
        "--scale",
        recipe.scale,
    ]
    return shlex.join([*start, *flags, "--out", out])

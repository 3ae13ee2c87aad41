"""From a method, a data set and a scale to the full settings of a run."""

import shlex
from typing import Any

from ..errors import choose
from .catalogue import CATALOGUE
from .recipe import Recipe, as_text, flag, method_options
from .scales import SCALES, shared_settings

__all__ = ["SCALES", "Recipe", "command", "follows_paper", "make_recipe"]


def _defaults(method: str, data: str, scale: str, shots: int) -> Recipe:
    entry = choose("method", method, CATALOGUE)
    choose("scale", scale, dict.fromkeys(SCALES))
    options = {name: option.default for name, option in method_options(method).items()}
    recipe = Recipe(method, data, scale, options, entry.stages)
    shared = {name: v for name, v in shared_settings(data, scale).items() if recipe.has(name)}
    return recipe.override(**shared).override(**entry.settings(data, scale, shots))


def _shots(recipe: Recipe) -> int:
    return recipe.stages[-1].shots if recipe.stages else 5


def make_recipe(method: str, data: str, scale: str = "standard", **overrides: Any) -> Recipe:
    """Return a method's recipe for a data set's name or path, with any setting overridden."""
    # A paper's protocol depends on the shot count, so that is settled first.
    shots = _shots(_defaults(method, str(data), scale, 5).override(**overrides))
    return _defaults(method, str(data), scale, shots).override(**overrides)


def follows_paper(recipe: Recipe) -> bool:
    """Return whether a recipe has its paper's data, and at least its sizes and length."""
    paper = _defaults(recipe.method, recipe.data, "paper", _shots(recipe))
    stages = list(zip(recipe.stages, paper.stages, strict=True))
    sizes = ("steps", "ways", "queries", "batch_size")
    return (
        recipe.data in CATALOGUE[recipe.method].paper_data
        and set(recipe.targets) <= set(paper.targets)
        and recipe.image_size >= paper.image_size
        and recipe.test_episodes >= paper.test_episodes
        and all(getattr(a, size) >= getattr(b, size) for a, b in stages for size in sizes)
        and all(a.patience in (0, b.patience) for a, b in stages)
    )


def command(recipe: Recipe, out: str = "run") -> str:
    """Return the shortest command that runs this recipe."""
    recipe = recipe.public()
    method, data, scale = recipe.method, recipe.data, recipe.scale
    settings, usual = recipe.settings(), make_recipe(method, data, scale).settings()
    shots = {n: v for n, v in settings.items() if n.split(".")[-1] == "shots" and v != usual[n]}
    usual = make_recipe(method, data, scale, **shots).settings()
    changed = shots | {name: value for name, value in settings.items() if value != usual[name]}
    flags = [word for name, value in changed.items() for word in (flag(name), as_text(value))]
    start = ["fsl", "run", method, "--data", data, "--scale", scale]
    return shlex.join([*start, *flags, "--out", out])

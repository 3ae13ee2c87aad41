"""About how long a recipe takes.

These are estimates, to within a factor of two or three. The H100's rates were worked
out from each network's operations, and none has been measured. The CPU's factor fits
the recorded ProtoNet runs.
"""

import math
from collections import Counter

import torch

from ..equivariant import GROUPS
from ..system.devices import half_precision
from ..training.stage import Stage
from . import Recipe

# An H100's time for a forward and backward pass of one 84-pixel image.
IMAGE_SECONDS = {
    "conv4": 18e-6,
    "resnet10": 11e-6,
    "resnet10-small": 44e-6,
    "resnet12": 60e-6,
    "resnet18": 20e-6,
}
PAIR_SECONDS = 27e-12  # to match one descriptor with another
# Times that do not shrink with the work, since they go on starting kernels.
STEP_SECONDS = 0.4e-3
MUON_SECONDS = {"conv4": 0.4e-3, "deep": 2e-3}
GRAPH_NETWORK_SECONDS = 4.5e-3
TUNING_STEP_SECONDS = 15e-3
HEAD_STEP_SECONDS = 1.2e-3
RUN_SECONDS = 10
# How many times longer than an H100 other hardware takes over the same arithmetic.
SLOWDOWN = {"AVX2 core": 400, "bfloat16 core": 130, "mps": 40, "T4": 10, "Ampere": 3}


def _image_seconds(recipe: Recipe, size: int) -> float:
    options = recipe.options
    seconds = IMAGE_SECONDS.get(
        options.get("backbone", "conv4"), IMAGE_SECONDS["resnet18"]
    )
    if recipe.method == "mmbogec":
        group_channels = GROUPS[options["group"]] * options["width"]
        channels = group_channels if options["layers"] else options["plain_width"]
        # The blocks in the middle do most of the work.
        channels *= options["growth"] ** 1.1
        seconds *= (channels / 64) ** 1.15
    if recipe.method == "maml":
        seconds *= options["inner_steps"]
    return seconds * (size / 84) ** 2


def _matching_seconds(recipe: Recipe, size: int, supports: int, queries: int) -> float:
    if "pools" not in recipe.options:
        return 0.0
    descriptors = (size // 2 ** recipe.options["pools"]) ** 2
    students = max(1, len(recipe.options.get("students", ())))
    return PAIR_SECONDS * students * supports * queries * descriptors**2


def _training(recipe: Recipe, stage: Stage) -> tuple[float, float]:
    """Return a stage's seconds of arithmetic, and of starting kernels."""
    supports = stage.ways * stage.shots
    queries = stage.ways * stage.queries
    images = stage.batch_size or stage.tasks * (supports + queries)
    tasks = (
        0 if stage.batch_size else stage.tasks * (stage.splits + stage.one_shot_splits)
    )
    sizes = Counter(
        min(size, recipe.image_size) for size in (*stage.early_sizes, math.inf)
    )
    arithmetic = 0.0
    for size, parts in sizes.items():
        step = images * _image_seconds(recipe, int(size))
        step += tasks * _matching_seconds(recipe, int(size), supports, queries)
        arithmetic += step * parts / sizes.total()
    launching = STEP_SECONDS
    if stage.optimizer == "muon":
        deep = (
            recipe.method == "fan" or recipe.options.get("backbone", "conv4") != "conv4"
        )
        launching += MUON_SECONDS["deep" if deep else "conv4"]
    if tasks and "gnn" in (recipe.method, recipe.options.get("metric")):
        launching += GRAPH_NETWORK_SECONDS
    return stage.steps * arithmetic, stage.steps * launching


def _testing(recipe: Recipe) -> tuple[float, float]:
    """Return the final test's seconds of arithmetic, and of starting kernels."""
    options = recipe.options
    size = recipe.image_size
    arithmetic = launching = 0.0
    for protocol in recipe.tests:
        tasks = protocol.episodes * max(1, len(recipe.targets))
        supports = protocol.ways * protocol.shots
        queries = protocol.ways * protocol.queries
        arithmetic += tasks * _matching_seconds(recipe, size, supports, queries)
        if recipe.method == "maml":
            arithmetic += tasks * (supports + queries) * _image_seconds(recipe, size)
        if options.get("metric", "none") != "none":
            passes = options["tune_steps"] if options["redraw"] else 2
            images = passes * (supports + options["tune_images"]) + queries
            arithmetic += tasks * images * _image_seconds(recipe, size)
            launching += tasks * options["tune_steps"] * TUNING_STEP_SECONDS
            # Tasks carry their pixels, so only a few heads are fitted at once.
            at_once = max(1, 2**24 // (3 * size**2 * (supports + queries)))
            head_steps = options["head_epochs"] * math.ceil(supports / 4)
            launching += tasks / at_once * head_steps * HEAD_STEP_SECONDS
    return arithmetic, launching


def slowdown(device: torch.device) -> float:
    """Return how many times longer than an H100 a device takes over the same
    arithmetic.
    """
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return 1 if generation >= 9 else SLOWDOWN["Ampere" if generation == 8 else "T4"]
    if device.type == "mps":
        return SLOWDOWN["mps"]
    core = SLOWDOWN["bfloat16 core" if half_precision(device) else "AVX2 core"]
    return core / min(torch.get_num_threads(), 8)


def estimated_seconds(recipe: Recipe, device: torch.device | None = None) -> float:
    """Return about how long `run` takes on `device`, or else on an H100, once data is
    decoded.
    """
    without_metric = recipe.options.get("metric") == "none"
    stages = [s for s in recipe.stages if not (without_metric and s.name == "metric")]
    parts = [*(_training(recipe, stage) for stage in stages), _testing(recipe)]
    factor = slowdown(device) if device else 1
    return RUN_SECONDS + sum(
        factor * arithmetic + launching for arithmetic, launching in parts
    )

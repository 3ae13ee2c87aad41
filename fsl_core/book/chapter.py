"""What a chapter's first cell sets up: the scale, the data and a place for checkpoints."""

import hashlib
import importlib
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data import ImageSet, load
from ..devices import describe, keep_freed_memory, pick_device
from ..errors import choose
from ..evaluation import Evaluator
from ..methods import Method
from ..recipes import Recipe, make_recipe
from ..results import Estimate, paired_difference
from ..runs import Run, run
from . import plots

DATA = {"quick": "glyphs", "standard": "cifar-fs", "paper": "miniimagenet"}


class Chapter:
    """Runs recipes at one scale on one data set.

    "auto" takes FSL_SCALE and FSL_DATA from the shell. Failing that, the scale is `standard` in
    Colab with a GPU and `quick` elsewhere, and the data is the scale's usual one, or `standard`
    if the chapter names another. FSL_STEPS cuts every run short, to try a chapter's code.
    """

    def __init__(
        self, scale: str = "auto", data: str = "auto", drive: bool = False, standard: str = ""
    ) -> None:
        self.device = pick_device()
        if scale == "auto":
            colab_gpu = "google.colab" in sys.modules and self.device.type == "cuda"
            scale = os.environ.get("FSL_SCALE") or ("standard" if colab_gpu else "quick")
        usual = choose("scale", scale, DATA | {"standard": standard or DATA["standard"]})
        self.scale = scale
        self.data = (os.environ.get("FSL_DATA") or usual) if data == "auto" else data
        self.few_steps = int(os.environ.get("FSL_STEPS") or 0)
        self.folder = Path("runs/chapters")
        if drive:
            importlib.import_module("google.colab.drive").mount("/content/drive")
            self.folder = Path("/content/drive/MyDrive/fsl-book")
        # What a trained method must gain over an untrained one. A few steps gain nothing.
        self.margin = -1.0 if self.few_steps else 0.08
        keep_freed_memory()
        plots.use_style()
        print(f"Scale: {self.scale}. Data: {self.data}. Device: {describe(self.device)}.")

    def count(self, usual: int) -> int:
        """Return a number of steps or episodes, cut down if FSL_STEPS is set."""
        return min(usual, max(2, self.few_steps)) if self.few_steps else usual

    def recipe(self, method: str, **overrides: Any) -> Recipe:
        """Return a method's recipe at this scale."""
        recipe = make_recipe(method, self.data, self.scale, **overrides)
        if recipe.targets and (target := os.environ.get("FSL_TARGET")):
            recipe = recipe.override(targets=target)
        if not self.few_steps:
            return recipe
        counts = {name: self.count(10**9) for name in ("steps", "val_episodes", "test_episodes")}
        return recipe.override(**counts, validations=2)

    def load(self, split: str, method: str = "protonet") -> ImageSet:
        """Return a split of the chapter's data, at the size that a method's recipe uses."""
        return load(self.data, split, self.recipe(method).image_size)

    def run(self, method: str, kind: type[Method] | None = None, **overrides: Any) -> Run:
        """Train and test. Beyond `quick`, a run of the package's own code is saved and resumed."""
        recipe = self.recipe(method, **overrides)
        if kind or self.scale == "quick" or self.few_steps:
            return run(recipe, kind=kind)
        settings = hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
        return run(recipe, self.folder / f"{method}-{self.scale}-{settings}", log=print)

    def gain_over_untrained(self, trained: Run) -> Estimate:
        """Return the paired gain over a method's initial weights, on the data's test classes."""
        recipe, result = trained.record.recipe, trained.record.results[0]
        data = load(self.data, recipe.test_split, recipe.image_size)
        if recipe.targets:
            # How much of the gain reaches another domain is a finding, not a sign of a fault.
            result = Evaluator(trained.method, data)(
                replace(result.protocol, episodes=self.count(20))
            )
        untrained = recipe.build(trained.record["data"]["train"]["classes"])
        return paired_difference(result, Evaluator(untrained, data)(result.protocol))

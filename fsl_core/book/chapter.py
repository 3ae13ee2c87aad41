"""What a chapter's first cell sets up: the scale, the data and its checkpoints."""

import hashlib
import importlib
import math
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data import load
from ..data.sources import megabytes_to_fetch
from ..data.splits import SPLITS
from ..errors import choose
from ..imageset import ImageSet
from ..jobs.evaluator import Evaluator
from ..methods import Method
from ..recipes import Recipe, make_recipe
from ..recipes.estimates import estimated_seconds
from ..results import Estimate, paired_difference
from ..runner.pipeline import Run, run
from ..system.devices import describe, keep_freed_memory, pick_device
from ..system.provenance import code_digest
from . import plots

DATA = {"quick": "glyphs", "standard": "cifar-fs", "paper": "miniimagenet"}
DRIVE = Path("/content/drive")
# Each save to Drive leaves the file that it replaces in the Trash.
DRIVE_SAVE_SECONDS = 600
MODEL_CODE = tuple(
    f"fsl_core.{name}"
    for name in (
        "methods",
        "backbones",
        "equivariant",
        "distances",
        "losses",
        "augment",
        "samplers",
    )
)
# With FSL_STEPS, no setting is larger than this.
FOR_TRYING = {
    "image_size": 32,
    "queries": 3,
    "batch_size": 16,
    "tune_steps": 2,
    "head_epochs": 3,
}


def _duration(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    if minutes < 100:
        return "a minute" if minutes == 1 else f"{minutes} minutes"
    return f"{minutes / 60:.0f} hours"


class Chapter:
    """Runs recipes at one scale on one data set.

    "auto" takes FSL_SCALE and FSL_DATA from the shell. Failing that, the scale is
    `standard` in Colab with a GPU and `quick` elsewhere, and the data is the scale's
    usual one, or `standard` if the chapter names another. FSL_STEPS cuts every run
    short, to try a chapter's code.

    `runs` names the method of each run that follows, with spaces between, so that the
    reader is told of the downloads and the wait before either begins. Beyond `quick`,
    the chapter also fetches a model of `model_megabytes`. One that only shows records
    has `loads_data` false.
    """

    def __init__(
        self,
        scale: str = "auto",
        data: str = "auto",
        drive: bool = False,
        standard: str = "",
        runs: str = "",
        model_megabytes: int = 0,
        loads_data: bool = True,
    ) -> None:
        self.device = pick_device()
        if scale == "auto":
            colab_gpu = "google.colab" in sys.modules and self.device.type == "cuda"
            scale = os.environ.get("FSL_SCALE") or (
                "standard" if colab_gpu else "quick"
            )
        usual = choose(
            "scale", scale, DATA | {"standard": standard or DATA["standard"]}
        )
        self.scale = scale
        self.data = (os.environ.get("FSL_DATA") or usual) if data == "auto" else data
        self.few_steps = int(os.environ.get("FSL_STEPS") or 0)
        self.folder = Path("runs/chapters")
        self.save_gap = 0
        self.show_answers = False
        # A record only names the classes of a chapter's cells, so we remember them.
        self._own_code: list[Any] = []
        if drive:
            importlib.import_module("google.colab.drive").mount(str(DRIVE))
            self.folder = DRIVE / "MyDrive/fsl-book"
            self.save_gap = DRIVE_SAVE_SECONDS
            os.environ["FSL_KEEP_DIR"] = str(self.folder / "data")
        # What a trained method must gain over an untrained one. A few steps gain
        # nothing.
        self.margin = -1.0 if self.few_steps else 0.08
        keep_freed_memory()
        plots.use_style()
        print(
            f"Scale: {self.scale}. Data: {self.data}. Device: {describe(self.device)}."
        )
        if loads_data:
            self._announce(
                [self.recipe(method) for method in runs.split()], model_megabytes
            )

    def _announce(self, recipes: list[Recipe], model_megabytes: int) -> None:
        """Say what lies ahead, and stop now if some data must be fetched by hand."""
        sizes: dict[str, int] = {}
        for recipe in recipes or [self.recipe("protonet")]:
            needed = {recipe.data: SPLITS} | dict.fromkeys(recipe.targets, ("test",))
            for name, splits in needed.items():
                size = megabytes_to_fetch(name, splits, recipe.image_size)
                sizes[name] = max(size, sizes.get(name, 0))
        if self.scale != "quick":
            sizes["a pretrained model, unless it is here already"] = model_megabytes
        downloads = [
            f"{name} (about {size:,} MB)" for name, size in sizes.items() if size
        ]
        print(f"To download: {', '.join(downloads) or 'nothing'}.")
        if not recipes:
            print("No training follows.")
            return
        wait = _duration(
            sum(estimated_seconds(recipe, self.device) for recipe in recipes)
        )
        print(
            f"Training runs: {len(recipes)}. On this device they take very roughly "
            f"{wait}."
        )

    def answer(self, *values: Any) -> None:
        """Print part of an exercise's solution, once the reader sets `show_answers`."""
        if self.show_answers:
            print(*values)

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
        counts = {
            name: self.count(10**9)
            for name in ("steps", "val_episodes", "test_episodes")
        }
        smaller = {
            name: min(value, FOR_TRYING[name.rpartition(".")[2]])
            for name, value in recipe.settings().items()
            if name.rpartition(".")[2] in FOR_TRYING
        }
        return recipe.override(**counts, **smaller, validations=2)

    def load(self, split: str, method: str = "protonet") -> ImageSet:
        """Return a split of the chapter's data, at the size that a method's recipe
        uses.
        """
        return load(self.data, split, self.recipe(method).image_size)

    def run(
        self, method: str, kind: type[Method] | None = None, **overrides: Any
    ) -> Run:
        """Train and test. Beyond `quick`, the run is saved and resumed."""
        recipe = self.recipe(method, **overrides)
        recipe = recipe.with_method(kind) if kind else recipe
        self._own_code += recipe.own.values()
        if self.scale == "quick" or self.few_steps:
            return run(recipe)
        # A run of code that the reader has since edited is another run.
        names = sorted(name for name in sys.modules if name.startswith(MODEL_CODE))
        code = code_digest(sys.modules[name] for name in names)
        settings = hashlib.sha256(f"{recipe!r} {code}".encode()).hexdigest()[:8]
        out = self.folder / f"{method}-{self.scale}-{settings}"
        return run(recipe, out, save_gap=self.save_gap, log=print)

    def gain_over_untrained(self, trained: Run) -> Estimate:
        """Return the paired 1-shot gain over the initial weights, on the data's test
        classes.
        """
        recipe = trained.record.recipe
        result = trained.record.results[0]
        data = load(self.data, recipe.test_split, recipe.image_size)
        protocol = replace(result.protocol, shots=1)
        if recipe.targets:
            # How much of the gain reaches another domain is a finding, not a sign of a
            # fault.
            protocol = replace(protocol, episodes=self.count(20))
        if recipe.targets or protocol != result.protocol:
            result = Evaluator(trained.method, data)(protocol)
        untrained = recipe.with_code(*self._own_code).build(
            trained.record["data"]["train"]["classes"]
        )
        return paired_difference(result, Evaluator(untrained, data)(protocol))

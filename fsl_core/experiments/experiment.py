"""What an experiment is."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..recipes import Recipe, changed_settings, make_recipe
from ..runner.records import EARLIER, RECORD, WEIGHTS, read_record
from ..system.storage import results_dir


@dataclass(frozen=True)
class Experiment:
    """One recorded run of a `model`, such as "mcp-control", in a `setting`, such as
    "cub-short".

    The scale "reduced" trains a paper's own architecture by the `standard` recipe.
    `shots` is set where a paper trains one model for each count. `weights` marks the
    headline runs, whose weights are kept too.
    """

    model: str
    setting: str
    method: str
    data: str
    scale: str = "standard"
    overrides: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    shots: int | None = None
    weights: bool = False
    version: str = ""

    @property
    def name(self) -> str:
        """The folder of its record."""
        seed = f"seed{self.seed}" if self.seed else ""
        shots = f"{self.shots}shot" if self.shots else ""
        name = "-".join(filter(None, [self.model, self.setting, seed, shots]))
        return f"{self.version}/{name}" if self.version else name

    @property
    def recipe(self) -> Recipe:
        """The full settings."""
        settings = {"seed": self.seed} | self.overrides
        if self.shots:
            settings["shots"] = self.shots
        if self.scale == "reduced":
            fast = make_recipe(self.method, self.data, "standard", **settings)
            return replace(fast, scale="paper")
        return make_recipe(self.method, self.data, self.scale, **settings)

    @property
    def needs_gpu(self) -> bool:
        """Whether it would take days on a CPU."""
        return self.scale in ("paper", "reduced")


def earlier_experiments() -> list[Experiment]:
    """Return the experiments that version 0.1 recorded, with the settings in their
    records.
    """
    experiments = []
    for path in sorted(results_dir().glob(f"{EARLIER}*/{RECORD}")):
        recipe = read_record(path.parent).recipe
        # Those records keep their model's label in their folder's name alone.
        stem = path.parent.name.removesuffix(f"-seed{recipe.seed}")
        model, _, rest = stem.partition(f"-{recipe.data}")
        experiment = Experiment(
            model,
            recipe.data + rest,
            recipe.method,
            recipe.data,
            recipe.scale,
            changed_settings(recipe),
            recipe.seed,
            weights=path.with_name(WEIGHTS).exists(),
            version=EARLIER.rstrip("/"),
        )
        experiments.append(experiment)
    return experiments

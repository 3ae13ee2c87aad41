"""What a finished run leaves: `record.json` and `weights.safetensors`."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data import DATA_SETS
from ..errors import FewShotError
from ..imageset import ImageSet, light_on_dark
from ..methods import Method
from ..recipes import Recipe, command
from ..results import Result
from ..system.storage import atomic, load_tensors, results_dir, save_tensors
from . import seen

FORMAT = 2
# The book's records that were made with the recipes of version 0.1 have names that
# start so.
EARLIER = "v0.1/"
RECORD = "record.json"
WEIGHTS = "weights.safetensors"
SEEN = "seen"


def as_trained(recipe: Recipe, data: ImageSet) -> ImageSet:
    """Return images as a recipe's model expects them.

    Omniglot's expect light ink on dark.
    """
    return (
        replace(data, images=light_on_dark(data.images))
        if recipe.data == "omniglot"
        else data
    )


def without_classes(data: ImageSet, known: np.ndarray, lowest_digests: str) -> ImageSet:
    """Return `data` less every class that holds one of the known images."""
    left_out = seen.seen_classes(data, known, lowest_digests)
    return data.select(np.flatnonzero(~left_out)) if left_out.any() else data


@dataclass(frozen=True)
class Record:
    """One run's record. `record["steps"]` reads any field of the JSON."""

    fields: dict[str, Any] = field(repr=False)
    folder: Path | None = None
    # What `known_images` returns, for a run that was not saved.
    known: np.ndarray | None = field(default=None, repr=False, compare=False)
    # The user's own classes, in the record that `run` returns.
    own: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    @property
    def recipe(self) -> Recipe:
        """The run's whole configuration."""
        return replace(Recipe.from_json(self["config"]), own=self.own)

    @property
    def results(self) -> list[Result]:
        """Every test result."""
        return [Result.from_json(entry) for entry in self["results"]]

    def result(
        self,
        shots: int,
        ways: int = 5,
        variant: str = "default",
        data: str | None = None,
    ) -> Result:
        """Return the result for one shape of task, on `data` or else the first data set
        tested.
        """
        found = {
            (r.protocol.shots, r.protocol.ways, r.variant, r.data): r
            for r in self.results
        }
        key = shots, ways, variant, data or self["results"][0]["data"]
        if key not in found:
            raise FewShotError(
                f"This record's (shots, ways, variant, data) are: {list(found)}."
            )
        return found[key]

    def known_images(self) -> np.ndarray:
        """Return the fingerprints of this run's training and validation images."""
        if self.known is not None:
            return self.known
        if self.folder and (self.folder / WEIGHTS).exists():
            header = load_tensors(self.folder / WEIGHTS, "Restore it from a copy.")[1]
            if "seen" in header:
                return seen.from_text(header["seen"])
        # Other weights do not list them, but the package knows those of some
        # benchmarks.
        listed = results_dir() / SEEN / f"{self.recipe.data}.txt"
        if self.recipe.data in DATA_SETS and listed.exists():
            return seen.from_text(listed.read_text())
        return np.zeros(0, np.uint64)

    def unseen(self, data: ImageSet) -> ImageSet:
        """Return `data` without the classes on which this run trained or validated."""
        own_test = (
            data.split == "test" and data.name == self["data"]["name"] in DATA_SETS
        )
        if own_test and not self.recipe.init:
            return data  # A published split stands, whatever strays it holds.
        return without_classes(data, self.known_images(), self["data"]["seen_classes"])

    def load_method(self, *code: Any) -> Method:
        """Return the trained method, on the CPU and in eval mode.

        For a run of your own method or backbone, `code` is its class, or its Python
        file.
        """
        remedy = f"To train the weights, run:\n  {command(self.recipe)}"
        if self.folder is None:
            raise FewShotError(
                f"This run was given no folder to save its weights in. {remedy}"
            )
        path = self.folder / WEIGHTS
        weights, _ = load_tensors(path, remedy)
        if _sha256(path) != self["weights_sha256"]:
            raise FewShotError(
                f"{path} is not the file that this record describes. {remedy}"
            )
        method = self.recipe.with_code(*code).build(self["data"]["train"]["classes"])
        try:
            method.load_state_dict(weights)
        except RuntimeError as error:
            raise FewShotError(
                f"The code no longer fits the weights in {path}: {error}"
            ) from None
        return method.eval()


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_record(
    folder: Path, fields: dict[str, Any], method: Method, known: np.ndarray
) -> Record:
    """Save the weights and then the record, whose presence marks a finished run."""
    save_tensors(
        folder / WEIGHTS,
        method.state_dict(),
        {"format": 1, "seen": seen.to_text(known)},
    )
    fields = fields | {"weights_sha256": _sha256(folder / WEIGHTS)}
    with atomic(folder / RECORD) as scratch:
        scratch.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
    return read_record(folder)


def read_record(folder: str | Path) -> Record:
    """Return the record in a run's folder."""
    path = Path(folder) / RECORD
    try:
        fields = json.loads(path.read_bytes())
        version = int(fields["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise FewShotError(
            f"{path} is missing. Name the folder of a finished `fsl run`; an "
            "unfinished one carries on when its command is repeated."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise FewShotError(
            f"{path} is cut off or is not a record. Restore it from a copy."
        ) from None
    if version > FORMAT:
        raise FewShotError(f"{path} has format {version}. Upgrade fsl_core to read it.")
    return Record(fields, path.parent)


def is_recorded(name: str) -> bool:
    """Return whether one of the book's experiments has its record."""
    return (results_dir() / name / RECORD).exists()


def recorded(name: str) -> Record:
    """Return one of the book's recorded results, by its experiment's name.

    Where today's recipe has no record yet, this is version 0.1's. "v0.1/<name>" is
    always that one.
    """
    if not is_recorded(name) and is_recorded(EARLIER + name):
        name = EARLIER + name
    return read_record(results_dir() / name)


def find_record(run: str | Path) -> Record:
    """Return the record in a run's folder or, failing that folder, the book's of that
    name.
    """
    name = Path(run).as_posix()
    folder = Path(run).expanduser()
    if not folder.exists() and (is_recorded(name) or is_recorded(EARLIER + name)):
        return recorded(name)
    return read_record(folder)

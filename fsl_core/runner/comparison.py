"""Compare models over their seeds, as Markdown, csv or LaTeX."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from glob import glob
from pathlib import Path
from typing import NamedTuple

from ..data.cells import label_cell
from ..errors import FewShotError
from ..results import Estimate, Result
from ..system.storage import results_dir
from .records import RECORD, Record, read_record
from .seeds import over_seeds

Group = str | Path | Record | Sequence[str | Path | Record]
Task = tuple[str, int, int]
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "−": "$-$"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


class Row(NamedTuple):
    """One model's accuracy on one shape of task, and its gain over the control."""

    model: str
    seeds: int
    data: str
    ways: int
    shots: int
    accuracy: Estimate
    gain: Estimate | None


def signed(difference: Estimate) -> str:
    """Write a difference in points, with its sign and interval."""
    return f"{100 * difference.mean:+.2f} ± {100 * difference.ci95:.2f}".replace(
        "-", "−"
    )


def markdown_text(text: str) -> str:
    """Keep text from being read as Markdown."""
    return re.sub(r"([\\|*_`<\[$])", r"\\\1", text)


@dataclass(frozen=True)
class Comparison:
    """The `rows` of a comparison, whose last model is the `control`."""

    rows: list[Row]
    control: str

    @property
    def note(self) -> str:
        """What the figures mean."""
        note = (
            "Percent, with 95% intervals for episodes and seeds. Gains are over "
            f"{self.control}, paired by episode and seed."
        )
        if any(row.seeds == 1 for row in self.rows):
            note += " With one seed, an interval leaves out the luck of training."
        return note

    def _cells(self) -> list[list[str]]:
        lines = [["Model", "Seeds", "Data", "Task", "Accuracy", "Gain"]]
        for row in self.rows:
            task = f"{row.ways}-way {row.shots}-shot"
            gain = signed(row.gain) if row.gain else ""
            lines.append(
                [row.model, str(row.seeds), row.data, task, str(row.accuracy), gain]
            )
        return lines

    def to_markdown(self) -> str:
        """Return a table with the note below it."""
        header, *body = self._cells()
        lines = [header, ["---"] * len(header), *body]
        table = "\n".join(
            f"| {' | '.join(map(markdown_text, line))} |" for line in lines
        )
        return f"{table}\n\n{markdown_text(self.note)}"

    def to_latex(self) -> str:
        """Return a `tabular`, with the note as a comment."""
        escapes = str.maketrans(_LATEX)
        header, *body = (
            " & ".join(cell.translate(escapes) for cell in line) + r" \\"
            for line in self._cells()
        )
        note = "% " + " ".join(self.note.split())
        return "\n".join(
            [
                note,
                r"\begin{tabular}{lrllrr}",
                header,
                r"\hline",
                *body,
                r"\end{tabular}",
            ]
        )

    def to_csv(self) -> str:
        """Return a row for each model and task, with each figure in a column of its
        own.
        """
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(
            [*Row._fields[:5], "accuracy", "accuracy_ci95", "gain", "gain_ci95"]
        )
        for row in self.rows:
            figures = [
                f"{100 * value:.2f}" for value in (*row.accuracy, *(row.gain or ()))
            ]
            names = [
                label_cell(row.model),
                row.seeds,
                label_cell(row.data),
                row.ways,
                row.shots,
            ]
            writer.writerow([*names, *figures, *[""] * (4 - len(figures))])
        return text.getvalue().rstrip()

    def __str__(self) -> str:
        return self.to_markdown()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _records(group: Group) -> list[Record]:
    if isinstance(group, Record):
        return [group]
    if not isinstance(group, str | Path):
        return [record for member in group for record in _records(member)]
    pattern = str(Path(group).expanduser())
    # Path.glob takes no absolute pattern.
    matches = [pattern] if Path(pattern).is_dir() else glob(pattern)  # noqa: PTH207
    if not matches:
        # The book's records are found by their names.
        names = glob(pattern, root_dir=results_dir())  # noqa: PTH207
        matches = [str(results_dir() / name) for name in names]
    if not (folders := sorted(filter(Path.is_dir, map(Path, matches)))):
        raise FewShotError(f"No folder with a {RECORD} matches {group}.")
    return [read_record(folder) for folder in folders]


def _by_seed(name: str, records: list[Record]) -> dict[int, Record]:
    """Return one model's records by their seeds, and refuse a mixture of models."""
    if not records:
        raise FewShotError(f"{name} has no runs.")

    def model(record: Record) -> dict[str, object]:
        recipe = replace(record.recipe, seed=0, diagnostics=())
        images = record["data"]["train"]["hash"]
        return recipe.settings() | {
            "method": recipe.method,
            "code": recipe.own_code,
            "data": images,
        }

    first, *others = map(model, records)
    for other in others:
        if differing := [
            key for key in first | other if first.get(key) != other.get(key)
        ]:
            raise FewShotError(
                f"The runs of {name} differ in {', '.join(differing[:4])}, and a "
                "group is one model's seeds. Give each model a pattern of its own."
            )
    by_seed = {record["seed"]: record for record in records}
    if len(by_seed) < len(records):
        raise FewShotError(
            f"Two runs of {name} have the same seed. Train each with its own --seed."
        )
    return dict(sorted(by_seed.items()))


def _results(records: Mapping[int, Record]) -> dict[Task, dict[int, Result]]:
    found: dict[Task, dict[int, Result]] = {}
    for seed, record in records.items():
        for result in record.results:
            if result.variant == "default":
                task = result.data, result.protocol.ways, result.protocol.shots
                found.setdefault(task, {})[seed] = result
    return found


def _name(group: Group, records: list[Record]) -> str:
    return (
        str(group)
        if isinstance(group, str | Path) or not records
        else records[0]["method"]
    )


def compare(*groups: Group, **named: Group) -> Comparison:
    """Compare models with the last one given, each over its seeds.

    A group is one model's runs: a pattern such as `runs/mine-*`, or a list of folders
    or records. A keyword gives a group its name. Gains use the seeds that both models
    have.
    """
    listed = [
        (_name(group, records), records)
        for group in groups
        for records in [_records(group)]
    ]
    listed += [(name, _records(group)) for name, group in named.items()]
    if not listed:
        raise FewShotError("There is nothing to compare.")
    models = [(name, _results(_by_seed(name, records))) for name, records in listed]
    control_name, control = models[-1]
    rows = []
    for name, results in models:
        if not results.keys() & control.keys():
            raise FewShotError(
                f"{name} and {control_name} were tested on different data or tasks."
            )
        for task, ours in results.items():
            gain = None
            if results is not control and task in control:
                if not (seeds := sorted(ours.keys() & control[task].keys())):
                    raise FewShotError(
                        f"{name} and {control_name} share no seed to pair by."
                    )
                gain = over_seeds(
                    [[ours[s] for s in seeds]], [[control[task][s] for s in seeds]]
                )
            rows.append(
                Row(name, len(ours), *task, over_seeds([list(ours.values())]), gain)
            )
    return Comparison(rows, control_name)

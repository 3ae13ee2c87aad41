"""Source listings and result tables, as Markdown that renders here and in Colab."""

import inspect
import json
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..recipes.options import as_text
from ..results import Result, paired_difference
from ..runner.comparison import markdown_text, signed
from ..runner.records import EARLIER, Record, is_recorded, recorded
from ..system.storage import results_dir
from .verdicts import (
    SHOTS,
    Finding,
    Side,
    experiment_name,
    experiments,
    names,
    numbered,
    side,
)


@dataclass(frozen=True)
class Markdown:
    """Text that a notebook displays as Markdown."""

    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text


def listing(*objects: Any) -> Markdown:
    """Show the package's real source for functions, methods or classes."""
    return Markdown("```python\n" + "\n\n".join(map(_source, objects)) + "```")


def _source(thing: Any) -> str:
    owner = thing.__qualname__.rpartition(".")[0]
    return f"# In class {owner}:\n" * bool(owner) + textwrap.dedent(
        inspect.getsource(thing)
    )


class Code(str):
    """A table's cell that is set as code, so that its quotes stay straight and can be
    copied.
    """


def _escaped(cell: Any) -> str:
    if isinstance(cell, Code):
        return f"`{cell}`" if cell else ""
    return markdown_text(str(cell))


def table(rows: Sequence[Mapping[str, Any]], note: str = "") -> Markdown:
    """Show rows under the keys of the fullest, with a note below."""
    keys = max((list(row) for row in rows), key=len)
    lines = [
        keys,
        ["---"] * len(keys),
        *([row.get(key, "") for key in keys] for row in rows),
    ]
    body = "\n".join(f"| {' | '.join(map(_escaped, line))} |" for line in lines)
    # A figure stays on one line with its interval.
    body = body.replace(" ± ", "\u00a0±\u00a0")
    return Markdown(f"{body}\n\n*{_escaped(note)}*" if note else body)


def measured(name: str) -> dict[str, Any]:
    """Return the report that one of the scripts in benchmarks/ wrote."""
    return json.loads((results_dir() / f"{name}.json").read_bytes())


def source_note(records: Iterable[Record]) -> str:
    """Say if figures are recorded or live, and on what data, scale and hardware."""
    records = list(records)

    def distinct(values: Iterable[Any]) -> str:
        return " or ".join(
            dict.fromkeys(f"{v:,}" if isinstance(v, int) else v for v in values)
        )

    on_val = all(record.recipe.test_split == "val" for record in records)
    stored = all(
        record.folder and record.folder.is_relative_to(results_dir())
        for record in records
    )
    earlier = all(record["versions"]["fsl_core"] == "0.1.0" for record in records)
    recipes = " of version 0.1" if earlier else ""
    return (
        f"{'Recorded' if stored else 'Live'}: "
        f"{distinct(r['data']['name'] for r in records)}, "
        f"{distinct(r['scale'] for r in records)} scale{recipes}, "
        f"{distinct(r['steps'] for r in records)} training steps, "
        f"{distinct(r.results[0].protocol.episodes for r in records)} "
        f"{'validation' if on_val else 'test'} episodes, on "
        f"{distinct(r['device'] for r in records)}. Percent, with 95% intervals."
    )


def _heading(result: Result) -> str:
    ways = result.protocol.ways
    shots = result.protocol.shots
    return f"{shots}-shot" if ways == 5 else f"{ways}-way {shots}-shot"


def _row(record: Record, control: Record | None, sizes: bool) -> dict[str, str]:
    results = [result for result in record.results if result.variant == "default"]
    row = {_heading(result): str(result.estimate) for result in results}
    if control and control is not record:
        others = {_heading(r): r for r in control.results if r.variant == "default"}
        # Under the papers' protocols, some runs are tested at more shot counts than
        # others.
        for result in results:
            if other := others.get(_heading(result)):
                row[f"Gain, {_heading(result)}"] = signed(
                    paired_difference(result, other)
                )
    if sizes:
        row["Weights"] = f"{record['parameters'] / 1e3:,.0f} k"
        row["GFLOP a step"] = f"{record['operations_per_step'] / 1e9:.1f}"
    return row


def _note(
    records: Mapping[str, Record], control: str = "", missing: Iterable[str] = ()
) -> str:
    parts = [source_note(records.values())] if records else []
    parts += [f"Gains are paired, over “{control}”."] if control in records else []
    parts += (
        [f"Not yet run: fsl reproduce {listed}"]
        if (listed := " ".join(missing))
        else []
    )
    return " ".join(parts)


def compare(
    records: Mapping[str, Record], control: str = "", sizes: bool = False
) -> Markdown:
    """Show each run's accuracies, and its paired differences from the run named
    `control`.
    """
    rows = [
        {"Run": label} | _row(r, records.get(control), sizes)
        for label, r in records.items()
    ]
    return table(rows, _note(records, control))


def _own_settings(name: str, setting: str) -> Code:
    """Return how a run's settings differ from those of its method's plain run in
    `setting`.
    """
    own = experiments()[name].recipe
    plain = experiments()[experiment_name(own.method, setting)].recipe.settings()
    pairs = []
    for key, value in own.settings().items():
        if key != "diagnostics" and value != plain[key]:
            shown = (
                json.dumps(as_text(value)) if isinstance(value, str | tuple) else value
            )
            pairs.append(f"{key}={shown}")
    return Code(", ".join(pairs))


def recorded_runs(
    models: Mapping[str, str],
    setting: str = "",
    control: str = "",
    sizes: bool = False,
    settings: bool = False,
) -> Markdown:
    """Compare the experiments "<model>-<setting>", and name those that have no record
    yet.
    """
    wanted = {label: experiment_name(model, setting) for label, model in models.items()}
    records = {
        label: recorded(name) for label, name in wanted.items() if is_recorded(name)
    }
    rows = []
    for label, name in wanted.items():
        row = {"Run": label}
        if label in records:
            row |= _row(records[label], records.get(control), sizes)
        rows.append(
            row | ({"Settings": _own_settings(name, setting)} if settings else {})
        )
    missing = [name for label, name in wanted.items() if label not in records]
    note = _note(records, control, missing)
    return table(rows, note) if records or settings else Markdown(f"*{_escaped(note)}*")


def by_target(parts: Mapping[str, Any], setting: str = "", only: str = "") -> Markdown:
    """Show accuracies on each target.

    A part is (record, variant), or "<model>:<variant>".
    """
    sides = {
        label: side(part, setting, 1) if setting else Side([part[0]], part[1])
        for label, part in parts.items()
    }
    records = {label: each.records[0] for label, each in sides.items() if each.records}
    absent = (
        names(parts[label], setting, 1)[0] for label in parts if label not in records
    )
    tables = []
    for shots in SHOTS:
        rows = []
        for label in records:
            results = [seeds[0] for seeds in sides[label].results(shots, [only])]
            row = {f"{shots}-shot": label} | {r.data: str(r.estimate) for r in results}
            mean = f"{100 * fmean(r.accuracy for r in results):.2f}" if results else ""
            rows += [row | ({"Mean": mean} if results[1:] else {})] if results else []
        tables += [table(rows).text] if rows else []
    note = _note(records, missing=dict.fromkeys(absent))
    return Markdown("\n\n".join([*tables, f"*{_escaped(note)}*"]))


def dissection(method: str, idea: str = "") -> Markdown:
    """Show, on validation classes, how much of a method's gain its `idea` makes at test
    time.
    """
    report = measured(f"{EARLIER}dissection")[method]
    pairs = {"Whole method, over its control": ("whole", "control")}
    if "off" in report:
        pairs[f"What {idea} at test time"] = "whole", "off"
        pairs["The rest: the backbone that it trained"] = "off", "control"
    rows = []
    for label, parts in pairs.items():
        both = list(
            zip(*(map(Result.from_json, report[part]) for part in parts), strict=True)
        )
        rows.append(
            {"Gain": label}
            | {_heading(a): signed(paired_difference(a, b)) for a, b in both}
        )
    source = f"{both[0][0].protocol.episodes} episodes of {both[0][0].data}"
    return table(
        rows, f"Recorded by benchmarks/dissection.py: the runs above, on {source}."
    )


def _basis(finding: Finding) -> str:
    claim = finding.claim
    name = finding.experiments[0]
    recipe = experiments()[name].recipe
    samples = " (samples)" if claim.setting.endswith("samples") else ""
    targets = (
        f" to {', '.join(claim.targets) or 'all four'}{samples}"
        if recipe.targets
        else ""
    )
    # A run can leave out a stage of its recipe, as CMTL does without a metric branch.
    steps = (
        recorded(name)["steps"]
        if is_recorded(name)
        else sum(s.steps for s in recipe.stages)
    )
    budget = "paper scale" if recipe.scale == "paper" else f"{steps:,} steps"
    seeds = (
        f", {finding.seeds} seed{'s' * (finding.seeds > 1)}" if finding.seeds else ""
    )
    return f"{recipe.data}{targets}, {budget}{seeds}"


def findings(paper: str) -> Markdown:
    """Show a paper's claims with their measured gains and verdicts, and then their
    commands.
    """
    rows = []
    commands = []
    for number, finding in numbered(paper).items():
        row = {"Claim": f"{number}. {finding.claim.text}", "Verdict": finding.verdict}
        for shots in SHOTS:
            gain, rival = finding.gains.get(shots, (None, ""))
            shown = "" if gain is None else signed(gain) if rival else str(gain)
            against = f" ({rival})" if gain and len(finding.claim.behind) > 1 else ""
            row[f"{shots}-shot"] = shown.replace(" ± 0.00", "") + against
        rows.append(row | {"Data and budget": _basis(finding)})
        commands.append(
            f"fsl reproduce --results mine {' '.join(finding.experiments)}  # {number}"
        )
    listed = "\n".join(commands)
    return Markdown(
        f"{table(rows, 'Recorded. Gains in points, with 95% intervals.').text}\n\n"
        "<details><summary>Commands for these rows</summary>\n\n"
        f"```bash\n{listed}\n```\n\n</details>"
    )

"""Tables of live and recorded runs."""

import json
import re
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from ..results import Result, paired_difference
from ..runner.comparison import signed
from ..runner.records import Record, recorded
from ..system.storage import results_dir
from .evidence import SHOTS, Seeds, seeds_of
from .markdown import Markdown, listing, table
from .published import DATA_NAMES

__all__ = [
    "Markdown",
    "by_target",
    "compare",
    "full_training",
    "listing",
    "measured",
    "recorded_runs",
    "signed",
    "source_note",
    "table",
]


def measured(name: str) -> dict[str, Any]:
    """Return the report that one of the scripts in benchmarks/ wrote."""
    return json.loads((results_dir() / f"{name}.json").read_bytes())


def hardware(record: Record) -> str:
    """Return a record's device in a few words. The record itself has the details."""
    threads = re.fullmatch(r"CPU \(.*?(\d+) threads?\)", record["device"])
    if threads is None:
        return record["device"]
    return "one CPU core" if threads[1] == "1" else f"{threads[1]} CPU cores"


def _listed(words: Iterable[str]) -> str:
    """Return "a", "a and b", or "a, b and c", with no word twice."""
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def _span(counts: Iterable[int]) -> str:
    """Return "600", or "470 to 600"."""
    ordered = sorted(counts)
    return " to ".join(dict.fromkeys([f"{ordered[0]:,}", f"{ordered[-1]:,}"]))


def source_note(records: Iterable[Record]) -> str:
    """Say if figures are recorded or live, and on what data, scale and hardware."""
    records = list(records)

    on_val = all(record.recipe.test_split == "val" for record in records)
    stored = all(
        record.folder and record.folder.is_relative_to(results_dir())
        for record in records
    )
    earlier = all(record["versions"]["fsl_core"] == "0.1.0" for record in records)
    names = [record["data"]["name"] for record in records]
    data = _listed(DATA_NAMES.get(name, name) for name in names)
    scale = f"{_listed(record['scale'] for record in records)} scale"
    # A frozen network takes no steps.
    steps = _span([record["steps"] for record in records if record["steps"]] or [0])
    episodes = _span(record.results[0].protocol.episodes for record in records)
    return (
        f"{'Recorded' if stored else 'Live'}: {data}, "
        f"{'an earlier recipe with Adam' if earlier else scale}, "
        f"{steps} steps on {_listed(map(hardware, records))}, "
        f"{episodes} {'validation' if on_val else 'test'} episodes. "
        "Percent, with 95% intervals."
    )


def _heading(result: Result) -> str:
    ways = result.protocol.ways
    shots = result.protocol.shots
    return f"{shots}-shot" if ways == 5 else f"{ways}-way {shots}-shot"


def costs(record: Record) -> dict[str, str]:
    """Return a table's cells for a model's size, and the work of its step."""
    return {
        "Parameters": f"{record['parameters'] / 1e3:,.0f} k",
        "GFLOP a step": f"{record['operations_per_step'] / 1e9:.1f}",
    }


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
    return row | costs(record) if sizes else row


def gains_note(records: Iterable[Record], control: str) -> str:
    """Return `source_note`, and say over which run the gains are, if any."""
    gains = f" Gains are in points, paired, over “{control}”." if control else ""
    return source_note(records) + gains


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
    return table(rows, gains_note(records.values(), control))


def _name(model: str, setting: str) -> str:
    """Join the two: "maml" in "v0.1/cifar-fs" is "v0.1/maml-cifar-fs"."""
    version, slash, rest = setting.rpartition("/")
    return f"{version}{slash}{model}-{rest}".strip("-")


def recorded_runs(
    models: Mapping[str, str],
    setting: str = "",
    control: str = "",
    sizes: bool = False,
) -> Markdown:
    """Compare the first seeds of the experiments "<model>-<setting>"."""
    records = {label: recorded(_name(m, setting)) for label, m in models.items()}
    return compare(records, control, sizes)


def full_training(models: Mapping[str, tuple[str, str, str]]) -> Markdown:
    """Show models' mean accuracies over their seeds, beside the published ones.

    A model is (name, setting, what was published).
    """
    rows = []
    records: list[Record] = []
    for label, (model, setting, published) in models.items():
        seeds = seeds_of(model, setting)
        own = list(seeds.records.values())
        row = {"Our run": label} | {f"{k}-shot": str(seeds.accuracy(k)) for k in SHOTS}
        row["Published"] = published
        row["Seeds"] = str(len(own))
        row["Parameters"] = f"{own[0]['parameters'] / 1e3:,.0f} k"
        row["Training"] = f"{fmean(r['train_seconds'] for r in own) / 60:.0f} min"
        rows.append(row)
        records += own
    note = (
        "With several seeds, an interval covers their spread too. Published figures "
        "are for 1 / 5 shots, and quoted unless marked. Times come from busy machines "
        "of more than one kind, so they are only a rough guide."
    )
    return table(rows, f"{source_note(records)} {note}")


def by_target(parts: Mapping[str, Any], setting: str = "") -> Markdown:
    """Show accuracies on each target, in one table for each shot count.

    A part is (record, variant), or "<model>:<variant>" in a recorded `setting`.
    """
    models = {
        label: seeds_of(part, setting) if setting else Seeds({0: part[0]}, part[1])
        for label, part in parts.items()
    }
    tables = []
    for shots in SHOTS:
        rows = []
        for label, model in models.items():
            row = {f"{shots}-shot": label}
            targets = [results[0].data for results in model.results(shots)]
            row |= {name: str(model.accuracy(shots, [name])) for name in targets}
            if len(targets) > 1:
                row["Mean"] = str(model.accuracy(shots))
            if targets:
                rows.append(row)
        if rows:
            tables.append(rows)
    records = [record for model in models.values() for record in model.records.values()]
    shown = [table(rows) for rows in tables[:-1]]
    shown.append(table(tables[-1], source_note(records)))
    return Markdown("\n\n".join(each.text for each in shown))

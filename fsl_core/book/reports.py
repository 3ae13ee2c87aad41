"""Source listings and result tables, as Markdown that renders in the book and in Colab."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..records import Record
from ..results import Estimate, Result, paired_difference
from .verdicts import SHOTS, Finding, numbered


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
    source = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in objects)
    return Markdown(f"```python\n{source}```")


def _escaped(cell: Any) -> str:
    return re.sub(r"([\\|*_`<\[$])", r"\\\1", str(cell))


def table(rows: Sequence[Mapping[str, Any]], note: str = "") -> Markdown:
    """Show rows that share their keys, with a note below."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    body = "\n".join(f"| {' | '.join(map(_escaped, line))} |" for line in lines)
    return Markdown(f"{body}\n\n*{_escaped(note)}*" if note else body)


def signed(difference: Estimate) -> str:
    """Write a difference in points, with its sign and interval."""
    return f"{100 * difference.mean:+.2f} ± {100 * difference.ci95:.2f}".replace("-", "−")


def source_note(records: Iterable[Record]) -> str:
    """Say whether figures are recorded or live, and on what data, scale and hardware."""
    records = list(records)

    def distinct(values: Iterable[Any]) -> str:
        return " or ".join(dict.fromkeys(f"{v:,}" if isinstance(v, int) else v for v in values))

    stored = all(record.folder and record.folder.parent.name == "results" for record in records)
    return (
        f"{'Recorded' if stored else 'Live'}: {distinct(r['data']['name'] for r in records)}, "
        f"{distinct(r['scale'] for r in records)} scale, {distinct(r['steps'] for r in records)} "
        f"training steps, {distinct(r.results[0].protocol.episodes for r in records)} test "
        f"episodes, on {distinct(r['device'] for r in records)}. Percent, with 95% intervals."
    )


def _heading(result: Result) -> str:
    ways, shots = result.protocol.ways, result.protocol.shots
    return f"{shots}-shot" if ways == 5 else f"{ways}-way {shots}-shot"


def compare(records: Mapping[str, Record], control: str = "", sizes: bool = False) -> Markdown:
    """Show each run's accuracies, and its paired differences from the run named `control`."""
    rows = []
    for label, record in records.items():
        results = [result for result in record.results if result.variant == "default"]
        row = {"Run": label} | {_heading(result): str(result.estimate) for result in results}
        for result in results if control else []:
            other = records[control].result(result.protocol.shots, result.protocol.ways)
            gain = "" if label == control else signed(paired_difference(result, other))
            row[f"Gain, {_heading(result)}"] = gain
        if sizes:
            row["Weights"] = f"{record['parameters'] / 1e3:,.0f} k"
            row["GFLOP a step"] = f"{record['operations_per_step'] / 1e9:.1f}"
        rows.append(row)
    paired = f" Gains are paired, over “{control}”." if control else ""
    return table(rows, source_note(records.values()) + paired)


def _basis(finding: Finding) -> str:
    claim, record = finding.claim, next(iter(finding.records), None)
    targets = f" to {', '.join(claim.targets)}" if claim.targets else ""
    if record is None:
        return claim.setting.replace("-paper", "") + targets + ", paper scale"
    if claim.setting.endswith("samples"):
        targets = f"{targets or ' to all four'} (samples)"
    seeds = f", {finding.seeds} seeds" if finding.seeds > 1 else ""
    return f"{record['data']['name']}{targets}, {record['steps']:,} steps{seeds}"


def findings(paper: str) -> Markdown:
    """Show a paper's claims with their measured gains and verdicts, and then their commands."""
    rows, commands = [], []
    for number, finding in numbered(paper).items():
        row = {"": number, "Claim": finding.claim.text, "Data and budget": _basis(finding)}
        for shots in SHOTS:
            gain, rival = finding.gains.get(shots, (None, ""))
            shown = "" if gain is None else signed(gain) if rival else str(gain)
            against = f" ({rival})" if gain and len(finding.claim.behind) > 1 else ""
            row[f"{shots}-shot"] = shown.replace(" ± 0.00", "").replace(" ", "\u00a0") + against
        rows.append(row | {"Verdict": finding.verdict})
        commands.append(f"fsl reproduce --results mine {' '.join(finding.experiments)}  # {number}")
    listed = "\n".join(commands)
    return Markdown(
        f"{table(rows, 'Recorded. Gains in points, with 95% intervals.').text}\n\n"
        "<details><summary>Commands for these rows</summary>\n\n"
        f"```bash\n{listed}\n```\n\n</details>"
    )

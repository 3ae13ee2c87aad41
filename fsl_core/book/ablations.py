"""The table behind an ablation's plot of gains."""

import json
from collections.abc import Mapping

from ..recipes.options import as_text
from ..runner.comparison import signed
from ..runner.records import Record
from .evidence import SHOTS, accuracy_gain, planned, seeds_of
from .markdown import Code, Markdown, folded, table
from .reports import costs, gains_note


def _own_settings(model: str, setting: str) -> Code:
    """Return how a model's settings differ from those of its method's plain run."""
    own = planned(model, setting, shots=1)[0].recipe
    plain = planned(own.method, setting, shots=1)[0].recipe.settings()
    pairs = []
    for key, value in own.settings().items():
        if key != "diagnostics" and value != plain[key]:
            is_text = isinstance(value, str | tuple)
            pairs.append(f"{key}={json.dumps(as_text(value)) if is_text else value}")
    return Code(", ".join(pairs))


def ablation_table(
    models: Mapping[str, str], setting: str, control: str, sizes: bool = False
) -> Markdown:
    """Fold away the figures that `overview.gains` plots, with each model's settings."""
    baseline = seeds_of(models[control], setting)
    rows = []
    records: list[Record] = []
    for label, model in models.items():
        seeds = seeds_of(model, setting)
        row = {"Run": label} | {f"{k}-shot": str(seeds.accuracy(k)) for k in SHOTS}
        for shots in SHOTS:
            gain = accuracy_gain(seeds, baseline, shots)
            row[f"Gain, {shots}-shot"] = "" if label == control else signed(gain)
        row["Seeds"] = str(len(seeds.records))
        if sizes:
            row |= costs(seeds.records[0])
        row["Settings"] = _own_settings(model, setting)
        rows.append(row)
        records += seeds.records.values()
    note = gains_note(records, control)
    return folded(table(rows, note), "The table, with each row's settings")

"""The figures that show many recorded runs at once."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ..results import Estimate
from . import plots
from .claims import CLAIMS
from .evidence import SHOTS, accuracy_gain, seeds_of
from .verdicts import judge


def _intervals(rows: Mapping[str, Mapping[int, Estimate]]) -> Axes:
    """Plot, on one line for each label, a gain and its interval at each shot count."""
    axes = plots.panels(height=1 + 0.3 * len(rows))
    places = np.arange(len(rows))
    for shots, marker, offset in zip(SHOTS, plots.MARKERS, (-0.15, 0.15), strict=False):
        means, widths = 100 * np.array([gains[shots] for gains in rows.values()]).T
        axes.errorbar(
            means, places + offset, xerr=widths, fmt=marker, ms=4, label=f"{shots}-shot"
        )
    for place in places[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color="#F2F2F2", zorder=0)
    axes.axvline(0, color="grey", linewidth=1)
    axes.set_yticks(places, list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params("y", length=0)
    axes.figure.legend(loc="outside upper right", ncols=2)
    return axes


def gains(models: Mapping[str, str], setting: str, control: str) -> None:
    """Plot each recorded model's gain over the one that is labelled `control`."""
    baseline = seeds_of(models[control], setting)
    rows = {
        label: {k: accuracy_gain(seeds_of(model, setting), baseline, k) for k in SHOTS}
        for label, model in models.items()
        if label != control
    }
    _intervals(rows).set_xlabel(f"gain over “{control}” (points)")


def forest() -> None:
    """Plot every gain in accuracy that has a verdict. Our own questions are starred."""
    findings = (judge(claim) for claims in CLAIMS.values() for claim in claims)
    rows = {
        found.claim.label + " *" * found.claim.own: found.gains
        for found in findings
        if found and not found.lacks and found.claim.measure == "accuracy"
    }
    _intervals(rows).set_xlabel("gain (points)")

"""The figures that show many recorded runs at once."""

from collections.abc import Iterable

from ..records import is_recorded, recorded
from . import plots
from .claims import CLAIMS
from .verdicts import SHOTS, judge


def forest() -> None:
    """Plot every measured gain in accuracy with its interval."""
    findings = {number: judge(claim) for number, claim in enumerate(CLAIMS, 1)}
    shown = {
        f"{number}. {found.claim.paper}: {found.claim.text}": found
        for number, found in findings.items()
        if found.gains and found.claim.behind and found.claim.measure == "accuracy"
    }
    axes = plots.panels(height=1.2 + 0.36 * len(shown))
    for offset, shots, marker in zip((-0.15, 0.15), SHOTS, plots.MARKERS, strict=False):
        gains = [found.gains[shots][0] for found in shown.values()]
        means, widths = ([100 * gain[part] for gain in gains] for part in (0, 1))
        rows = [row + offset for row in range(len(shown))]
        axes.errorbar(means, rows, xerr=widths, fmt=marker, label=f"{shots}-shot")
    axes.axvline(0, color="grey", linewidth=1)
    axes.set_yticks(range(len(shown)), shown)
    axes.set(xlabel="gain (points), with its 95% interval", ylim=(len(shown) - 0.5, -0.5))
    axes.figure.legend(loc="outside upper right", ncols=2)


def accuracy_against_work(models: Iterable[str]) -> None:
    """Plot the accuracy of those models that are recorded on CIFAR-FS against their training."""
    records = {m: recorded(f"{m}-cifar-fs") for m in models if is_recorded(f"{m}-cifar-fs")}
    row = plots.panels(2, 3.4)
    for axes, shots in zip(row, SHOTS, strict=True):
        for number, (model, record) in enumerate(records.items()):
            work = record["steps"] * record["operations_per_step"] / 1e12
            mean, ci95 = (100 * part for part in record.result(shots).estimate)
            marker = plots.MARKERS[(number + number // 8) % 8]
            axes.errorbar(
                work, mean, ci95, fmt=marker, color=plots.COLOURS[number % 8], label=model
            )
        axes.set(xlabel="training (TFLOP)", ylabel=f"{shots}-shot accuracy (%)", xlim=(0, None))
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")

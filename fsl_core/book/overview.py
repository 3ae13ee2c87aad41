"""The figures and tables that show many recorded runs at once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from sklearn.isotonic import isotonic_regression

from . import plots
from .claims import CIFAR, CLAIMS, OURS
from .reports import Markdown, source_note, table
from .verdicts import SHOTS, VERDICTS, judge, numbered, seed_margin, side

PAPERS = tuple(dict.fromkeys(claim.paper for claim in CLAIMS if claim.paper != OURS))
_DATA = {
    "cifar-fs": "CIFAR",
    "miniimagenet": "mini",
    "cub-sample": "CUB",
    "omniglot": "Omniglot",
}


def tally() -> Markdown:
    """Count each paper's rows by their verdict."""
    counts = {
        paper: Counter(f.verdict for f in numbered(paper).values()) for paper in PAPERS
    }
    counts["All"] = sum(counts.values(), Counter())
    rows = [
        {"Paper": p} | {v.capitalize(): found[v] for v in VERDICTS}
        for p, found in counts.items()
    ]
    return table(rows)


def forest() -> None:
    """Plot every measured gain in accuracy with its interval, and any size that was
    claimed.
    """
    rows = [
        (number, found)
        for number, found in enumerate(map(judge, CLAIMS), 1)
        if found.gains
        and found.claim.behind
        and found.claim.measure in ("accuracy", "second")
    ]
    labels = []
    places = []
    for paper in (*PAPERS, OURS):
        labels.append(rf"$\mathbf{{{paper}}}$")
        for number, found in rows:
            if found.claim.paper == paper:
                data = _DATA.get(found.records[0].recipe.data)
                where = f", {data}" if data and paper != "CMTL" else ""
                places.append(len(labels))
                labels.append(f"{number}. {found.claim.text}{where}")
    axes = plots.panels(height=1 + 0.25 * len(labels))
    for k, (shots, offset) in enumerate(zip(SHOTS, (-0.17, 0.17), strict=True)):
        means, widths = 100 * np.array([found.gains[shots][0] for _, found in rows]).T
        sizes = [found.claim.size[k] or np.nan for _, found in rows]
        heights = np.add(places, offset)
        style = {"fmt": plots.MARKERS[k], "markersize": 4, "label": f"{shots}-shot"}
        axes.errorbar(means, heights, xerr=widths, **style)
        axes.plot(
            sizes, heights, "kx", markersize=4, label=None if k else "claimed size"
        )
    for place in places[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color="#F2F2F2", zorder=0)
    axes.axvline(0, color="grey", linewidth=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params("y", length=0)
    axes.tick_params("x", top=True, labeltop=True)
    axes.set(
        xlabel="gain (points), with its 95% interval", ylim=(len(labels) - 0.5, -0.5)
    )
    axes.figure.legend(loc="outside upper right", ncols=3)


def by_seed(models: Mapping[str, str]) -> Markdown:
    """Show each model's accuracy on CIFAR-FS for every recorded seed, and the pooled
    margin.
    """
    records = {label: side(model, CIFAR, 1).records for label, model in models.items()}
    rows = []
    for label, seeds in records.items():
        row = {"Run": label}
        for shots in SHOTS if seeds else ():
            values = [100 * record.result(shots).accuracy for record in seeds]
            row[f"{shots}-shot, by seed"] = ", ".join(
                f"{value:.1f}" for value in values
            )
            row[f"{shots}-shot mean"] = f"{fmean(values):.2f}"
        rows.append(row)
    margins = " and ".join(f"± {100 * seed_margin(k):.2f} at {k}-shot" for k in SHOTS)
    source = source_note(record for seeds in records.values() for record in seeds)
    source = source.replace("Percent, with 95% intervals", "Percent")
    return table(
        rows, f"{source} The margin of one run, for its seed alone: {margins}."
    )


def _name_points(
    axes: Axes, points: Mapping[str, tuple[float, float]], where: str
) -> None:
    """Write the points' names in a column to their left or right, spread out where they
    crowd.
    """
    names = sorted(points, key=lambda name: points[name][1])
    works = [x for x, _ in points.values()]
    x, align = (
        (min(works) / 1.15, "right") if where == "left" else (1.15 * max(works), "left")
    )
    # The nearest heights that keep the points' order and lie a line of text apart.
    steps = 0.045 * np.ptp(axes.get_ylim()) * np.arange(len(names))
    heights = isotonic_regression([points[name][1] for name in names] - steps) + steps
    line = {
        "arrowstyle": "-",
        "color": "silver",
        "relpos": (where == "left", 0.5),
        "patchA": None,
    }
    for name, y in zip(names, heights, strict=True):
        axes.annotate(
            name, points[name], (x, y), ha=align, va="center", size=8, arrowprops=line
        )


def accuracy_against_work(models: Iterable[str]) -> None:
    """Plot the mean accuracy of the models that are recorded on CIFAR-FS against their
    training.
    """
    records = {m: seeds for m in models if (seeds := side(m, CIFAR, 1).records)}
    for axes, shots in zip(plots.panels(2, 4.2), SHOTS, strict=True):
        points = {
            model: (
                seeds[0]["steps"] * seeds[0]["operations_per_step"] / 1e12,
                fmean(100 * record.result(shots).accuracy for record in seeds),
            )
            for model, seeds in records.items()
        }
        axes.scatter(*zip(*points.values(), strict=True), s=18, zorder=4)
        axes.set(
            xscale="log", xlabel="training (TFLOP)", ylabel=f"{shots}-shot accuracy (%)"
        )
        axes.set_xticks([25, 50, 100, 200], ["25", "50", "100", "200"])
        axes.minorticks_off()
        least = min(points.values())[0]
        most = max(points.values())[0]
        axes.set_xlim(least / 3.6, most * 4.5)
        for where, cheap in (("left", True), ("right", False)):
            if column := {
                m: p for m, p in points.items() if (p[0] < 1.5 * least) == cheap
            }:
                _name_points(axes, column, where)

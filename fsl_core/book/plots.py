"""The book's figures, in one style.

Each function draws; the notebook shows the result.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
import torch
from matplotlib import cbook
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch
from torch import Tensor

from ..data import read_image
from ..imageset import as_input
from ..runner.records import Record
from ..samplers import Episode

# Okabe and Ito's colours, which stay distinct with colour blindness.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#666666",
    "#000000",
)
MARKERS = "os^DvPX*"
WIDTH = 7.5
_FILLS = {"data": "#F0F0F0", "network": "#CFE6F5", "new": "#FBDDC0", "loss": "#CDEBDF"}


def use_style() -> None:
    """Set matplotlib's defaults to the book's."""
    options = {
        "figure.figsize": (WIDTH, 3),
        "figure.dpi": 100,
        "figure.constrained_layout.use": True,
    }
    options |= {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    if "inline" in plt.get_backend():
        from matplotlib_inline.backend_inline import set_matplotlib_formats

        # Vector figures stay sharp. With no date or random name, they diff well.
        set_matplotlib_formats("svg", metadata={"Date": None})
        options["svg.hashsalt"] = "fsl"
    sns.set_theme("notebook", "ticks", list(COLOURS), font_scale=0.85, rc=options)


def panels(columns: int = 1, height: float = 3, **options: Any) -> Any:
    """Return the axes of a new figure of the book's width."""
    return plt.subplots(1, columns, figsize=(WIDTH, height), **options)[1]


def photographs(size: int) -> Tensor:
    """Return the photographs that ship with scikit-learn and matplotlib, as (3, 3,
    size, size).
    """
    from importlib.resources import files

    bundled = [
        files("sklearn.datasets.images") / name for name in ("china.jpg", "flower.jpg")
    ]
    paths = [*bundled, cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)]
    return as_input(
        torch.from_numpy(np.stack([read_image(str(path), size) for path in paths]))
    )


def picture(axes: Axes, image: Tensor, cmap: str = "viridis", **options: Any) -> None:
    """Show an image (3, H, W) or a map (H, W) without ticks."""
    values = (
        image.detach().movedim(0, -1).clamp(0, 1) if image.ndim == 3 else image.detach()
    )
    axes.imshow(values, cmap, interpolation="none", **options)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def picture_grid(
    rows: Mapping[str, Iterable[Tensor]],
    columns: Sequence[str] = (),
    cell: float = 0.8,
    **options: Any,
) -> Any:
    """Show named rows of images or maps, with optional column titles.

    Returns the axes.
    """
    images = [list(row) for row in rows.values()]
    count = max(map(len, images))
    size = min(WIDTH, cell * count + 1.2), cell * len(rows) + 0.3
    grid = plt.subplots(len(rows), count, figsize=size, squeeze=False)[1]
    for label, row, line in zip(rows, images, grid, strict=True):
        for axes, image in zip(line, row, strict=True):
            picture(axes, image, **options)
        line[0].set_ylabel(label, rotation=0, ha="right", va="center")
    for axes, title in zip(grid[0], columns, strict=False):
        axes.set_title(title, fontsize=9)
    return grid


def show_episode(episode: Episode) -> None:
    """Show one row for each class: its supports, then its queries."""
    parts = [
        part.unflatten(0, (episode.ways, -1)) for part in episode.split(episode.images)
    ]
    titles = ["support"] * episode.shots + ["query"] * parts[1].shape[1]
    picture_grid(
        {f"class {c}": row for c, row in enumerate(torch.cat(parts, 1))}, titles, 0.65
    )


def curves(records: Mapping[str, Record], *terms: str, stage: str = "train") -> Any:
    """Plot logged terms against the step, one panel a term. Returns the axes."""
    names = {
        "loss": "training loss",
        "val_accuracy": "validation accuracy (%)",
        "val_loss": "validation loss",
        "kl": "KL term",
    }
    names["accuracy"] = "training accuracy (%)"
    terms = terms or ("loss", "val_accuracy")
    row = panels(len(terms), 2.8, squeeze=False)[0]
    for axes, term in zip(row, terms, strict=True):
        for number, (label, record) in enumerate(records.items()):
            curve = record["stages"][stage]["curve"]
            scale = 100 if "accuracy" in term else 1
            points = [(p["step"], scale * p[term]) for p in curve if term in p]
            style = {
                "marker": MARKERS[number % 8],
                "color": COLOURS[number % 8],
                "markersize": 4,
            }
            axes.plot(*np.reshape(points, (-1, 2)).T, label=label, **style)
        axes.locator_params("x", nbins=4)
        axes.set(
            xlabel="step",
            ylabel=names.get(term, term.replace("_", " ").replace(".", " ")),
        )
    row[0].figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside upper center", ncols=4
    )
    return row


def scatter(axes: Axes, points: Any, labels: Any, **options: Any) -> None:
    """Plot 2-D points with one colour and one marker for each class."""
    points = np.asarray(points)
    labels = np.asarray(labels)
    for c in np.unique(labels):
        style: dict[str, Any] = {
            "color": COLOURS[c % 8],
            "marker": MARKERS[c % 8],
            "s": 16,
        }
        axes.scatter(*points[labels == c].T, linewidths=0, **style | options)


def tsne_maps(records: Mapping[str, Record]) -> None:
    """Draw each record's `tsne` diagnostic."""
    for axes, (title, record) in zip(
        panels(len(records)), records.items(), strict=True
    ):
        for c, (name, text) in enumerate(record["diagnostics"]["tsne"].items()):
            points = np.array(text.split(), dtype=float).reshape(-1, 2)
            scatter(axes, points, [c] * len(points), label=name)
        axes.set(title=title, xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    axes.figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5
    )


def diagram(
    boxes: Mapping[str, tuple[float, float, str, str]],
    arrows: Iterable[str],
    height: float = 2.6,
) -> None:
    """Draw a method.

    A box is (column, row, text, kind), and an arrow is "box box box ...".
    """
    axes = panels(height=height)
    patches = {}
    columns, rows = np.max([box[:2] for box in boxes.values()], axis=0)
    for name, (x, y, text, kind) in boxes.items():
        frame = FancyBboxPatch(
            (x - 0.39, y - 0.33), 0.78, 0.66, "round,pad=0.02,rounding_size=0.06"
        )
        frame.set(
            facecolor=_FILLS[kind],
            edgecolor="#333333",
            linewidth=1.8 if kind == "new" else 0.7,
        )
        patches[name] = axes.add_patch(frame)
        axes.text(x, y, text, ha="center", va="center", fontsize=9)
    for chain in map(str.split, arrows):
        for start, end in pairwise(chain):
            style = {
                "arrowstyle": "-|>",
                "color": "#333333",
                "patchA": patches[start],
                "patchB": patches[end],
            }
            axes.annotate(
                "",
                boxes[end][:2],
                boxes[start][:2],
                arrowprops=style | {"shrinkA": 0, "shrinkB": 0},
            )
    axes.set(xlim=(-0.45, columns + 0.45), ylim=(rows + 0.42, -0.42))
    axes.axis("off")

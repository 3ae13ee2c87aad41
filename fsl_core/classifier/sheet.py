"""A page of thumbnails, by which to check predictions at a glance."""

import base64
import io
from collections import Counter
from html import escape
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ..data import read_image
from ..errors import FewShotError
from ..system.storage import atomic

SHOWN = 24
SIDE = 128
_TITLE = b"<title>fsl predictions</title>"
START = """<!doctype html><html lang="en"><meta charset="utf-8">
<title>fsl predictions</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>body{font-family:sans-serif;margin:1em}div{display:flex;flex-wrap:wrap;gap:8px}
figure{margin:0;width:128px;font-size:12px;overflow-wrap:anywhere}</style>
<h1>Predictions</h1><p>Every unsure and unreadable photo is here.
Of the rest, each class shows its surest and its least sure.</p>
"""


class Prediction(NamedTuple):
    """One file's answer. `label` is empty if the file could not be read."""

    file: str
    status: str
    reason: str = ""
    label: str = ""
    probability: float = 0.0
    runner_up: str = ""
    runner_up_probability: float = 0.0


class ContactSheet:
    """Keeps every photo that needs a look, and a few of each class's others."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".html":
            raise FewShotError(
                f"A contact sheet is a web page, so {path} should end in .html."
            )
        if path.is_dir() or (path.is_file() and _TITLE not in path.read_bytes()):
            raise FewShotError(
                f"{path} exists and is not a contact sheet. Choose another --sheet."
            )
        self.path = path
        self.sure_counts = Counter[str]()
        self.sure: dict[str, list[tuple[str, Prediction]]] = {}
        self.unsure: dict[str, list[tuple[str, Prediction]]] = {}
        self.unreadable: list[tuple[str, Prediction]] = []

    def add(self, name: str, row: Prediction) -> None:
        """Offer a photo, under the name by which the csv knows it."""
        if not row.label:
            self.unreadable.append((name, row))
        elif row.status == "unsure":
            self.unsure.setdefault(row.label, []).append((name, row))
        else:
            group = self.sure.setdefault(row.label, [])
            group[:] = _surest_first([*group, (name, row)])
            if len(group) > SHOWN:
                del group[SHOWN // 2]
            self.sure_counts[row.label] += 1

    def write(self) -> None:
        """Save the page, with its pictures inside it."""
        parts = [START]
        if self.unreadable:
            parts.append(f"<h2>{len(self.unreadable)} unreadable</h2><ul>")
            parts += [
                f"<li>{escape(f'{n}: {row.status}')}</li>" for n, row in self.unreadable
            ]
            parts.append("</ul>")
        for label, group in sorted(self.unsure.items()):
            parts += _section(f"{label}: {len(group)} unsure", group)
        for label, group in sorted(self.sure.items()):
            parts += _section(f"{label}: {self.sure_counts[label]} ok", group)
        with atomic(self.path) as scratch:
            scratch.write_text(
                "\n".join(parts), encoding="utf-8", errors="backslashreplace"
            )


def _surest_first(group: list[tuple[str, Prediction]]) -> list[tuple[str, Prediction]]:
    return sorted(group, key=lambda photo: -photo[1].probability)


def _section(title: str, group: list[tuple[str, Prediction]]) -> list[str]:
    figures = (_figure(name, row) for name, row in _surest_first(group))
    return [f"<h2>{escape(title)}</h2><div>", *figures, "</div>"]


def _figure(name: str, row: Prediction) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(read_image(row.file, SIDE, draft=True)).save(jpeg, "JPEG")
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    lines = [f"{row.probability:.0%} {name}"]
    if row.reason:
        lines += [row.reason, f"next: {row.runner_up} {row.runner_up_probability:.0%}"]
    caption = f"<figcaption>{'<br>'.join(map(escape, lines))}</figcaption>"
    return f'<figure><img src="{source}" alt="{escape(name)}">{caption}</figure>'

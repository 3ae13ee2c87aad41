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
from ..storage import atomic

SHOWN, SIDE = 24, 128
START = """<!doctype html><html lang="en"><meta charset="utf-8"><title>fsl predictions</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>body{font-family:sans-serif;margin:1em}div{display:flex;flex-wrap:wrap;gap:8px}
figure{margin:0;width:128px;font-size:12px;overflow-wrap:anywhere}</style>
<h1>Predictions</h1><p>Each group shows its surest and its least sure photos.</p>
"""


class Prediction(NamedTuple):
    """One file's answer. `label` is empty if the file could not be read."""

    file: str
    label: str
    probability: float
    status: str


class ContactSheet:
    """Keeps a few photos of each class and status, so its size does not grow with the folder."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".html":
            raise FewShotError(f"A contact sheet is a web page, so {path} should end in .html.")
        if path.exists() and b"<title>fsl predictions</title>" not in path.read_bytes():
            raise FewShotError(f"{path} exists and is not a contact sheet. Choose another --sheet.")
        self.path, self.counts = path, Counter[tuple[str, str]]()
        self.groups: dict[tuple[str, str], list[tuple[float, str, str]]] = {}

    def add(self, name: str, row: Prediction) -> None:
        """Offer a photo, under the name by which the csv knows it."""
        if row.label:
            group = self.groups.setdefault((row.label, row.status), [])
            group[:] = sorted([*group, (row.probability, name, row.file)], reverse=True)
            if len(group) > SHOWN:
                del group[SHOWN // 2]
            self.counts[row.label, row.status] += 1

    def write(self) -> None:
        """Save the page, with its pictures inside it."""
        parts = [START]
        for (label, status), group in sorted(self.groups.items()):
            parts.append(f"<h2>{escape(label)}: {self.counts[label, status]} {status}</h2><div>")
            parts += [*(_figure(*photo) for photo in group), "</div>"]
        with atomic(self.path) as scratch:
            scratch.write_text("\n".join(parts), encoding="utf-8", errors="backslashreplace")


def _figure(probability: float, name: str, file: str) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(read_image(file, SIDE)).save(jpeg, "JPEG")
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    caption = f"<figcaption>{probability:.0%} {escape(name)}</figcaption>"
    return f'<figure><img src="{source}" alt="{escape(name)}">{caption}</figure>'

"""Classify a folder of photos into a csv file, a batch at a time."""

import csv
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from ..data.archives import opened
from ..data.layouts import image_files
from ..data.reader import Unreadable, read_or_fail
from ..errors import FewShotError
from ..storage import atomic
from .cells import label_cell, path_cell
from .encoder import BATCH
from .estimator import FewShotClassifier
from .sheet import ContactSheet, Prediction

HEADER = ["path", "label", "probability", "status"]


def _predictions(classifier: FewShotClassifier, files: Sequence[str]) -> Iterator[Prediction]:
    for batch in read_or_fail(files, classifier.encoder_.plan["size"], BATCH):
        pixels = [picture for _, picture in batch if not isinstance(picture, Unreadable)]
        answers = zip(*classifier.judge_pixels(pixels), strict=True) if pixels else iter(())
        for file, picture in batch:
            if isinstance(picture, Unreadable):
                yield Prediction(file, "", 0.0, f"error: {picture.reason}")
                continue
            chances, unsure = next(answers)
            label = str(classifier.classes_[chances.argmax()])
            yield Prediction(file, label, chances.max(), "unsure" if unsure else "ok")


def _require_replaceable(out: Path) -> None:
    if out.exists() and out.stat().st_size:
        with out.open(encoding="utf-8-sig", errors="replace") as file:
            if file.readline(100).strip() != ",".join(HEADER):
                raise FewShotError(f"{out} exists and holds no predictions. Choose another --out.")


def predict_folder(
    classifier: FewShotClassifier, source: str | Path, out: str | Path, sheet: str | Path = ""
) -> Counter[str]:
    """Write a row to `out` for each image in a folder or zip, and count the statuses.

    `out` is replaced only once every row is written. `sheet` names an HTML contact sheet.
    """
    out, counts = Path(out), Counter[str]()
    _require_replaceable(out)
    contact = ContactSheet(Path(sheet)) if sheet else None
    with opened(Path(source).expanduser()) as root:
        if not (files := image_files(root)):
            raise FewShotError(f"{source} has no image files.")
        with (
            atomic(out) as scratch,
            # Without the byte-order mark, Excel garbles accents and Chinese.
            scratch.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(HEADER)
            for row in tqdm(_predictions(classifier, files), total=len(files), unit="photo"):
                name = os.path.relpath(row.file, root).replace(os.sep, "/")
                probability = f"{row.probability:.4f}" if row.label else ""
                writer.writerow([path_cell(name), label_cell(row.label), probability, row.status])
                counts[row.status.partition(":")[0]] += 1
                if contact:
                    contact.add(name, row)
        if contact:
            contact.write()
    return counts

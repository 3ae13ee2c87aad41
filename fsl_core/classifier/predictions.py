"""Classify photos into a csv file, a batch at a time, and lose nothing that a person
added.
"""

import csv
import hashlib
import itertools
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from ..data.archives import opened
from ..data.cells import label_cell, path_cell
from ..data.files import PhotoIndex, image_files
from ..data.formats import is_photo
from ..data.layouts import holds_predictions
from ..data.reader import Unreadable, read_or_fail
from ..data.tables import read_table
from ..errors import FewShotError
from ..system.storage import atomic, cache_dir
from .corrections import Row, is_reviewed, named_rows, photo_id
from .encoder import BATCH
from .estimator import FewShotClassifier
from .sheet import ContactSheet, Prediction

HEADER = [
    *(
        "path",
        "label",
        "probability",
        "status",
        "reason",
        "runner_up",
        "runner_up_probability",
    ),
    *("reviewed", "guess", "source", "photo_id"),
]
REASONS = "too close to call", "unlike every labelled photo"


def _predictions(
    classifier: FewShotClassifier, files: Sequence[str]
) -> Iterator[Prediction]:
    size = classifier.encoder_.plan["size"]
    for batch in read_or_fail(files, size, BATCH, draft=True):
        pixels = [
            picture for _, picture in batch if not isinstance(picture, Unreadable)
        ]
        answers = (
            zip(*classifier.judge_pixels(pixels), strict=True) if pixels else iter(())
        )
        for file, picture in batch:
            if isinstance(picture, Unreadable):
                yield Prediction(file, f"error: {picture.reason}")
                continue
            chances, *doubts = next(answers)
            best, second = (-chances).argsort(kind="stable")[:2]
            yield Prediction(
                file,
                status="unsure" if any(doubts) else "ok",
                reason=" and ".join(itertools.compress(REASONS, doubts)),
                label=str(classifier.classes_[best]),
                probability=chances[best],
                runner_up=str(classifier.classes_[second]),
                runner_up_probability=chances[second],
            )


def _row(found: Prediction, name: str, source: str) -> Row:
    row = {"path": path_cell(name), "status": found.status, "source": path_cell(source)}
    if not found.label:
        return row
    return row | {
        "label": label_cell(found.label),
        "probability": f"{found.probability:.4f}",
        "reason": found.reason,
        "runner_up": label_cell(found.runner_up),
        "runner_up_probability": f"{found.runner_up_probability:.4f}",
        "guess": label_cell(found.label),
        "photo_id": photo_id(found.file),
    }


def _receipt(file: Path) -> Path:
    """Return the cache's mark that we wrote this very content, which nobody has then
    edited.
    """
    with file.open("rb") as content:
        return (
            cache_dir()
            / "written"
            / hashlib.file_digest(content, "sha256").hexdigest()[:24]
        )


def _reviews_in(out: Path) -> dict[str, Row]:
    """Return an earlier table's reviewed rows by their photos, and refuse any other
    file.
    """
    if out.is_dir():
        raise FewShotError(
            f"{out} is a folder. Name a file, such as {out / 'predictions.csv'}."
        )
    if not (out.is_file() and out.stat().st_size):
        return {}
    try:
        table = read_table(out, PhotoIndex([], out.parent))
        if holds_predictions(table):
            rows = (row for _, row in named_rows(table))
            return {row.get("photoid", ""): row for row in rows if is_reviewed(row)}
    except FewShotError:
        # A spreadsheet may have saved it in a form that we cannot read. It is then kept
        # aside.
        with out.open("rb") as file:
            if b"probability" in file.readline(200):
                return {}
    raise FewShotError(f"{out} exists and holds no predictions. Choose another --out.")


def _keep_aside(out: Path, new: Path) -> Path | None:
    """Copy an earlier table to a free name, unless we wrote it as it is.

    Returns the copy.
    """
    if not (out.is_file() and out.stat().st_size):
        return None
    receipt = _receipt(out)
    if receipt.exists() or receipt == _receipt(new):
        return None
    names = (
        out.with_stem(f"{out.stem}-earlier-{number}") for number in itertools.count(1)
    )
    return Path(shutil.copy2(out, next(name for name in names if not name.exists())))


@contextmanager
def _photos(source: Path) -> Iterator[tuple[Path, list[str], Path]]:
    """Yield the folder that names are relative to, the photos, and where to find that
    folder.
    """
    if source.is_file() and is_photo(str(source)):
        yield source.parent, [str(source)], source.parent
        return
    with opened(source) as root:
        if not (files := image_files(root)):
            raise FewShotError(f"{source} has no image files.")
        yield root, files, source


def _relative(path: str | Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # On Windows, another drive.
        return Path(path).as_posix()


def predict_folder(
    classifier: FewShotClassifier,
    source: str | Path,
    out: str | Path,
    sheet: str | Path = "",
    log: Callable[[str], None] = lambda message: None,
) -> Counter[str]:
    """Write a row to `out` for a photo, or each one in a folder or zip, and count the
    statuses.

    `out` is replaced only once every row is written. If a person has edited it, their
    labels carry over and a copy is kept. `sheet` names an HTML contact sheet.
    """
    out = Path(out)
    counts = Counter[str]()
    if sheet and Path(sheet).resolve() == out.resolve():
        raise FewShotError(f"The table and the contact sheet cannot both be {out}.")
    reviews = _reviews_in(out)
    contact = ContactSheet(Path(sheet)) if sheet else None
    with (
        _photos(Path(source).expanduser()) as (root, files, place),
        atomic(out) as scratch,
    ):
        origin = _relative(place.resolve(), out.parent.resolve())
        # Without the byte-order mark, Excel garbles accents and Chinese.
        with scratch.open(
            "w", newline="", encoding="utf-8-sig", errors="backslashreplace"
        ) as file:
            writer = csv.DictWriter(file, HEADER)
            writer.writeheader()
            for found in tqdm(
                _predictions(classifier, files), total=len(files), unit="photo"
            ):
                name = _relative(found.file, root)
                row = _row(found, name, origin)
                if found.label and (review := reviews.get(row["photo_id"])):
                    row |= {"label": review["label"], "reviewed": "x"}
                writer.writerow(row)
                counts[found.status.partition(":")[0]] += 1
                if contact:
                    contact.add(name, found)
        if contact:
            contact.write()
        if copy := _keep_aside(out, scratch):
            log(
                f"{out} may have been edited, so it is kept as {copy}. Reviewed "
                "labels carry over."
            )
        if not reviews:
            with suppress(OSError):
                _receipt(scratch).parent.mkdir(parents=True, exist_ok=True)
                _receipt(scratch).touch()
    return counts

"""Decode files once into a uint8 array on disk, and notice when the files change."""

import hashlib
import json
import math
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from tqdm import tqdm

from ..errors import OutOfTime
from ..imageset import ImageSet, digest
from ..system.storage import atomic, cache_dir
from .reader import read_batches

# Raise this when `read_image` starts to give other pixels for the same file.
READER_VERSION = 2
WRITABLE_BYTES = 2 * 2**30
# However short the time limit, each call gets this far, so that repeating it ends.
LEAST_SECONDS = 2


def decode(
    name: str,
    split: str,
    root: Path,
    classes: Mapping[str, Sequence[str]],
    size: int,
    keep_twins: bool = False,
    deadline: float = math.inf,
) -> ImageSet:
    """Return the files of `classes`, found under `root`, as memory-mapped images.

    Twins are different files of one class with the same pixels. They count once, or
    they could be support and query, but a published benchmark is kept as it is. At
    `deadline`, the classes decoded so far are saved and `OutOfTime` is raised.
    """
    place = repr((str(root.resolve()), split, size, keep_twins))
    folder = cache_dir() / hashlib.sha256(place.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    pixels = folder / f"{_signature(classes)}.pixels"
    index = pixels.with_suffix(".json")
    with FileLock(folder / "lock"):
        digests = _decoded_so_far(pixels, index, size)
        if len(digests) < len(classes):
            _clear(folder, spared=(pixels, index))
            rest = list(classes.values())[len(digests) :]
            deadline = max(deadline, time.monotonic() + LEAST_SECONDS)
            title = f"Decoding {name} ({split})"
            with pixels.open("ab") as output:
                output.truncate(_bytes(digests, size))
                for files in tqdm(rest, desc=title, unit="class", leave=False, delay=1):
                    digests.append(_write_class(output, files, size, keep_twins))
                    if time.monotonic() > deadline:
                        break
                output.flush()
                os.fsync(output.fileno())
            with atomic(index) as scratch:
                scratch.write_text(json.dumps(digests))
        if len(digests) < len(classes):
            raise OutOfTime(
                f"Stopped after decoding {len(digests)} classes of {name} ({split})."
            )
        sizes = np.array([len(group) for group in digests])
        images = memory_map(pixels, size)
        return ImageSet(
            name, split, images, tuple(classes), sizes, np.concatenate(digests)
        )


def _signature(classes: Mapping[str, Sequence[str]]) -> str:
    summary = hashlib.sha256(repr((READER_VERSION, list(classes))).encode())
    for label, files in enumerate(classes.values()):
        for file in files:
            stat = os.stat(file)  # noqa: PTH116 (a Path for each of 800,000 files is slow)
            # The change time moves even when a copy keeps the size and the modification
            # time.
            fields = label, file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            summary.update(repr(fields).encode())
    return summary.hexdigest()[:24]


def _bytes(digests: list[list[int]], size: int) -> int:
    return sum(map(len, digests)) * size * size * 3


def _decoded_so_far(pixels: Path, index: Path, size: int) -> list[list[int]]:
    """Return the digests of each class whose pixels are all on the disk."""
    if not (pixels.exists() and index.exists()):
        return []
    digests = json.loads(index.read_text())
    if pixels.stat().st_size < _bytes(digests, size):
        index.unlink()
        return []
    return digests


def _clear(folder: Path, spared: tuple[Path, ...]) -> None:
    """Remove what was decoded from earlier versions of the files."""
    for path in set(folder.iterdir()) - {*spared, folder / "lock"}:
        with suppress(OSError):  # Windows keeps a file that another process has mapped.
            path.unlink()


def _pictures(files: Sequence[str], size: int) -> Iterator[tuple[int, bytes]]:
    """Yield a class's different files, as digest and pixels, in an order set by their
    content.
    """
    by_digest = dict(sorted((digest(Path(file).read_bytes()), file) for file in files))
    batches = read_batches(list(by_digest.values()), size, 256)
    pictures = (picture.tobytes() for batch in batches for picture in batch)
    return zip(by_digest, pictures, strict=True)


def _write_class(
    output: Any, files: Sequence[str], size: int, keep_twins: bool
) -> list[int]:
    written: dict[int, int] = {}
    for file_digest, picture in _pictures(files, size):
        key = file_digest if keep_twins else digest(picture)
        if key not in written:
            written[key] = file_digest
            output.write(picture)
    return list(written.values())


def memory_map(path: Path, size: int) -> torch.Tensor:
    """Return a file of raw pixels as a tensor that is read from the disk as it is
    needed.
    """
    # Copy-on-write lets a reader edit the tensor, but the system may refuse it for a
    # huge file.
    array = np.memmap(
        path, np.uint8, "c" if path.stat().st_size < WRITABLE_BYTES else "r"
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array).view(-1, size, size, 3)

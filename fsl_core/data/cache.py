"""Decode image files once into a uint8 array on disk, and notice when the files change."""

import hashlib
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from tqdm import tqdm

from ..storage import atomic, cache_dir
from .imageset import ImageSet, digest
from .reader import read_batches

# Raise this when `read_image` starts to give other pixels for the same file.
READER_VERSION = 1
WRITABLE_BYTES = 2 * 2**30


def decode(
    name: str, split: str, root: Path, classes: Mapping[str, Sequence[str]], size: int
) -> ImageSet:
    """Return the files of `classes`, found under `root`, as memory-mapped images."""
    place = hashlib.sha256(repr((str(root.resolve()), split, size)).encode()).hexdigest()[:16]
    folder = cache_dir() / place
    folder.mkdir(parents=True, exist_ok=True)
    pixels, index = folder / "images.npy", folder / "index.json"
    signature = _signature(classes)
    with FileLock(folder / "lock"):
        if not _is_current(pixels, index, signature):
            index.unlink(missing_ok=True)
            distinct = [_distinct(files) for files in classes.values()]
            files = [file for group in distinct for file in group.values()]
            _write_pixels(pixels, files, size, f"Decoding {name} ({split})")
            entry = {"signature": signature, "bytes": pixels.stat().st_size}
            with atomic(index) as scratch:
                scratch.write_text(json.dumps(entry | {"digests": list(map(list, distinct))}))
        digests = json.loads(index.read_text())["digests"]
        sizes = np.array([len(group) for group in digests])
        return ImageSet(
            name, split, memory_map(pixels), tuple(classes), sizes, np.concatenate(digests)
        )


def _signature(classes: Mapping[str, Sequence[str]]) -> str:
    summary = hashlib.sha256(repr((READER_VERSION, list(classes))).encode())
    for label, files in enumerate(classes.values()):
        for file in files:
            stat = os.stat(file)  # noqa: PTH116 (a Path for each of 800,000 files is slow)
            # The change time moves even when a copy keeps the size and the modification time.
            fields = label, file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            summary.update(repr(fields).encode())
    return summary.hexdigest()


def _is_current(pixels: Path, index: Path, signature: str) -> bool:
    if not (pixels.exists() and index.exists()):
        return False
    entry = json.loads(index.read_text())
    return entry["signature"] == signature and entry["bytes"] == pixels.stat().st_size


def _distinct(files: Sequence[str]) -> dict[int, str]:
    """Order a class by content. A copied file counts once, or it could be support and query."""
    return dict(sorted((digest(Path(file).read_bytes()), file) for file in files))


def _write_pixels(path: Path, files: Sequence[str], size: int, title: str) -> None:
    shape = len(files), size, size, 3
    with (
        atomic(path) as scratch,
        scratch.open("wb") as output,
        tqdm(desc=title, total=len(files), unit="image", leave=False, delay=1) as bar,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(output, header)
        for images in read_batches(files, size, 256):
            output.write(np.stack(images).tobytes())
            bar.update(len(images))


def memory_map(path: Path) -> torch.Tensor:
    """Return a saved array as a tensor that is read from the disk as it is needed."""
    # Copy-on-write lets a reader edit the tensor, but the system may refuse it for a huge file.
    array = np.load(path, mmap_mode="c" if path.stat().st_size < WRITABLE_BYTES else "r")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)

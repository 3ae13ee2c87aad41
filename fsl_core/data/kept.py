"""Keep a benchmark's decoded splits where they outlive the machine, such as on Google
Drive.

A split is two files there. Its 60,000 image files would take hours to write to a remote
disk.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np

from ..imageset import ImageSet
from ..system.storage import atomic, cache_dir
from .cache import READER_VERSION, memory_map


def _index(name: str, split: str, size: int) -> Path | None:
    folder = os.environ.get("FSL_KEEP_DIR")
    return (
        Path(folder, f"{name}-{split}-{size}-v{READER_VERSION}.json")
        if folder
        else None
    )


def _entry(name: str, split: str, size: int) -> dict | None:
    """Return a kept split's description, if its pixels have all arrived too."""
    index = _index(name, split, size)
    if index is None or not (index.exists() and index.with_suffix(".pixels").exists()):
        return None
    entry = json.loads(index.read_bytes())
    return (
        entry if entry["bytes"] == index.with_suffix(".pixels").stat().st_size else None
    )


def is_kept(name: str, split: str, size: int) -> bool:
    """Return whether FSL_KEEP_DIR holds this split."""
    return _entry(name, split, size) is not None


def keep(name: str, data: ImageSet) -> None:
    """Save a benchmark's split in FSL_KEEP_DIR, if that is set and lacks it."""
    key = name, data.split, data.images.shape[1]
    index = _index(*key)
    entry = _entry(*key)
    if index is None or (entry and entry["hash"] == data.hash):
        return
    index.unlink(missing_ok=True)
    with atomic(index.with_suffix(".pixels")) as scratch:
        data.images.numpy().tofile(scratch)
    entry = {
        "name": data.name,
        "hash": data.hash,
        "bytes": index.with_suffix(".pixels").stat().st_size,
        "classes": data.class_names,
        "sizes": data.class_sizes.tolist(),
        "digests": data.digests.tolist(),
        "complete": data.complete,
        "enlarged": data.enlarged,
    }
    with atomic(index) as scratch:
        scratch.write_text(json.dumps(entry))


def restore(name: str, split: str, size: int) -> ImageSet | None:
    """Return what `keep` saved, or None."""
    index = _index(name, split, size)
    entry = _entry(name, split, size)
    if index is None or entry is None:
        return None
    # Episodes read single images all over the file, which needs a local disk.
    local = cache_dir() / f"{index.stem}-{entry['hash']}.pixels"
    if not local.exists():
        with atomic(local) as scratch:
            shutil.copyfile(index.with_suffix(".pixels"), scratch)
    return ImageSet(
        entry["name"],
        split,
        memory_map(local, size),
        tuple(entry["classes"]),
        np.array(entry["sizes"]),
        np.array(entry["digests"]),
        entry["complete"],
        entry["enlarged"],
    )

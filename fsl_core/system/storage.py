"""Where files live, and how to write them so that a kill never leaves half of one."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..errors import FewShotError

PACKAGE = Path(__file__).resolve().parents[1]
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "_toc.yml").is_file() else None


def cache_dir() -> Path:
    """Return the folder of decoded images, which is always safe to delete."""
    return Path(os.environ.get("FSL_CACHE_DIR") or "~/.cache/fsl_core").expanduser()


def data_dir() -> Path:
    """Return the folder in which data sets are looked for and to which they are
    downloaded.
    """
    default = CHECKOUT / "data" if CHECKOUT else "~/fsl-data"
    return Path(os.environ.get("FSL_DATA_DIR") or default).expanduser()


def results_dir() -> Path:
    """Return the folder of the book's recorded results."""
    return (CHECKOUT or PACKAGE) / "data" / "results"


def _discard(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    with suppress(OSError):
        lock.unlink()


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder in `parent` or the system's temporary one, and remove it
    afterwards.

    It is locked while in use, so any unlocked one was left by a killed process, and
    goes too.
    """
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(".fsl-*.lock"):
        with suppress(OSError), FileLock(other, timeout=0):
            _discard(other)
    lock = parent / f".fsl-{uuid.uuid4().hex[:12]}.lock"
    try:
        with FileLock(lock):
            lock.with_suffix("").mkdir(mode=0o700)
            yield lock.with_suffix("")
    finally:
        _discard(lock)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe or a device, such as /dev/stdout."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch file whose content goes to `path` only if the block finishes.

    A link stays a link, a pipe a pipe, and a file keeps its permissions.
    """
    if is_stream(path):
        with scratch_folder() as folder:
            yield folder / "content"
            with (folder / "content").open("rb") as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
        return
    path = path.resolve()
    with scratch_folder(path.parent) as folder:
        scratch = folder / path.name
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(path, scratch)
        scratch.replace(path)


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], info: Mapping[str, Any]
) -> None:
    """Write tensors and a JSON header as safetensors, which cannot carry code."""
    plain = {
        name: tensor.detach().cpu().contiguous().clone()
        for name, tensor in tensors.items()
    }
    with atomic(path) as scratch:
        scratch.write_bytes(save(plain, {"fsl": json.dumps(info)}))


def is_tensor_file(path: Path) -> bool:
    """Return whether a file starts like safetensors: a length, then JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def load_tensors(path: Path, remedy: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read what `save_tensors` wrote.

    `remedy` tells the user what to do if it is unreadable.
    """
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads((file.metadata() or {})["fsl"])
    except FileNotFoundError:
        raise FewShotError(f"{path} is missing. {remedy}") from None
    except (SafetensorError, KeyError):
        raise FewShotError(
            f"{path} is cut off or was not written by fsl. {remedy}"
        ) from None

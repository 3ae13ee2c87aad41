"""Where files live, and how to write them so that a kill never leaves half of one."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from .errors import FewShotError

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "_toc.yml").is_file() else None


def cache_dir() -> Path:
    """Return the folder of decoded images, which is always safe to delete."""
    return Path(os.environ.get("FSL_CACHE_DIR") or "~/.cache/fsl_core").expanduser()


def data_dir() -> Path:
    """Return the folder in which data sets are looked for and to which they are downloaded."""
    default = CHECKOUT / "data" if CHECKOUT else "~/fsl-data"
    return Path(os.environ.get("FSL_DATA_DIR") or default).expanduser()


def results_dir() -> Path:
    """Return the folder of the book's recorded results."""
    return (CHECKOUT or PACKAGE) / "data" / "results"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def save_tensors(path: Path, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
    """Write tensors and a JSON header as safetensors, a format that cannot carry code."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(plain, {"fsl": json.dumps(info)}))


def load_tensors(path: Path, remedy: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read what `save_tensors` wrote. `remedy` tells the user what to do if it is unreadable."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads((file.metadata() or {})["fsl"])
    except FileNotFoundError:
        raise FewShotError(f"{path} is missing. {remedy}") from None
    except (SafetensorError, KeyError):
        raise FewShotError(f"{path} is cut off or was not written by fsl. {remedy}") from None

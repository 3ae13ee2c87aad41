"""A saved run's folder: who may work in it, and where its unfinished parts are kept."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ..errors import FewShotError
from ..jobs.checkpoint import REMEDY, copy_checkpoint, require_same_run
from ..methods import Method
from ..system.storage import load_tensors
from .records import RECORD, WEIGHTS, Record, read_record, write_record

UNFINISHED = "checkpoints"


class Busy(FewShotError):
    """Another process is working in the run's folder."""


def _digest(settings: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[
        :12
    ]


def stored_config(path: Path) -> dict[str, Any] | None:
    """Return the settings of the finished or unfinished run in a folder, if it holds
    one.
    """
    if (path / RECORD).exists():
        return read_record(path).fields.get("config")
    for checkpoint in sorted(path.glob(f"{UNFINISHED}/[!.]*.safetensors")):
        return load_tensors(checkpoint, REMEDY)[1].get("run", {}).get("config")
    return None


@dataclass(frozen=True)
class RunFolder:
    """The folder of the run that `identity` describes.

    Runs trade finished stages in `shared`.
    """

    path: Path
    identity: dict[str, Any]
    shared: Path | None = None

    @property
    def tests(self) -> Path:
        """Where unfinished tests go.

        The name is this run's own, so no other can take them up.
        """
        return self.path / UNFINISHED / _digest(self.identity)

    def _checkpoint(self, stage: str) -> Path:
        return self.path / UNFINISHED / f"{stage}.safetensors"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out, or raise `Busy` if one is here already."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            message = (
                f"Another process is running in {self.path}. Wait, or choose another."
            )
            raise Busy(message) from None
        try:
            yield
        finally:
            if (self.path / RECORD).exists():
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
            lock.release()

    def finished(self) -> Record | None:
        """Return this run's record if it is here, and refuse another run's folder."""
        if (self.path / RECORD).exists():
            record = read_record(self.path)
            require_same_run(self.path / RECORD, record.fields, self.identity)
            return record
        first = next(
            map(self._checkpoint, self.identity["config"]["stages"]), self.tests
        )
        others = [*self.path.glob(WEIGHTS), *self.path.glob(f"{UNFINISHED}/[!.]*")]
        if others and not first.exists():
            raise FewShotError(
                f"{others[0]} belongs to a different run, or this run's {first} is "
                f"missing. Choose another folder, or delete {self.path} to start "
                "again."
            )
        return None

    @contextmanager
    def stage(self, name: str, training: dict[str, Any]) -> Iterator[Path]:
        """Yield a stage's checkpoint, already finished if another run had the same
        `training`.
        """
        own = self._checkpoint(name)
        common = (
            self.shared / f"{_digest(training)}.safetensors" if self.shared else None
        )
        if common and common.exists() and not own.exists():
            copy_checkpoint(common, own, self.identity)
        yield own
        if common and not common.exists():
            copy_checkpoint(own, common, self.identity)

    def finish(
        self, fields: dict[str, Any], method: Method, known: np.ndarray
    ) -> Record:
        """Write the record and the weights, and only then remove the checkpoints."""
        record = write_record(self.path, fields, method, known)
        shutil.rmtree(self.path / UNFINISHED)
        return record

"""Treat a zip of folders as the folders themselves."""

import hashlib
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, is_zipfile

from filelock import FileLock

from ..errors import FewShotError
from ..system.storage import cache_dir, scratch_folder
from .files import is_clutter

MAX_BYTES = 50 * 10**9
MAX_FILES = 1_000_000


def _require_zip(path: Path) -> None:
    with path.open("rb") as file:
        starts_like_one = file.read(2) == b"PK"
    # Workbooks and arrays are zips inside, but nobody thinks of them so.
    disguised = path.suffix.lower() in (".xlsx", ".ods", ".npz", ".pt", ".pth")
    if disguised or not (starts_like_one or is_zipfile(path)):
        raise FewShotError(
            f"{path} is not a kind of file that fsl reads. Pass a folder of photos, a "
            "zip of one, or a csv of their labels. Unpack any other archive, and "
            "save a workbook as csv."
        )


def _check(path: Path, archive: ZipFile, folder: Path) -> None:
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    if size > MAX_BYTES or len(members) > MAX_FILES:
        raise FewShotError(
            f"{path} holds {size / 1e9:.0f} GB in {len(members):,} files, over the "
            f"limit of {MAX_BYTES // 10**9} GB or {MAX_FILES:,} files. Unpack it, and "
            "pass the folder."
        )
    if size > shutil.disk_usage(folder).free:
        raise FewShotError(
            f"{folder.parent} lacks room for the {size / 1e9:.1f} GB in {path}."
        )
    for member in members:
        name = PureWindowsPath(member.filename)
        if name.anchor or ".." in name.parts:
            raise FewShotError(
                f"{path} has an entry outside its own folder: {member.filename!r}."
            )


def _extract(path: Path, folder: Path) -> None:
    try:
        with ZipFile(path, metadata_encoding="utf-8") as archive:
            _check(path, archive, folder)
            for member in archive.infolist():
                # Some Windows tools write backslashes.
                member.filename = member.filename.replace("\\", "/")
                archive.extract(member, folder)
    except UnicodeDecodeError:
        raise FewShotError(
            f"The names in {path} are not UTF-8, and a zip does not say which code "
            "page they are in. Unpack it where it was made, and pass the folder."
        ) from None
    except (BadZipFile, RuntimeError, EOFError, zlib.error) as error:
        raise FewShotError(
            f"Cannot unpack {path} ({error}). Pass a folder, or a zip with no password."
        ) from None


def _inside_wrapper(folder: Path) -> Path:
    """Step into the one folder in which zipping a folder encloses everything."""
    entries = [entry for entry in folder.iterdir() if not is_clutter(entry.name)]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


@contextmanager
def opened(source: Path) -> Iterator[Path]:
    """Yield a folder as it is, or a zip's contents in a folder that is removed
    afterwards.
    """
    if source.is_dir():
        yield source
        return
    if not source.exists():
        raise FewShotError(f"There is no folder or file {source}.")
    _require_zip(source)
    with scratch_folder() as scratch:
        _extract(source, scratch)
        yield _inside_wrapper(scratch)


def unpacked(path: Path) -> Path:
    """Return a zip's contents in the cache, where they stay until the zip changes."""
    _require_zip(path)
    stat = path.stat()
    place = cache_dir() / hashlib.sha256(bytes(path)).hexdigest()[:16]
    folder = place / f"{stat.st_size}-{stat.st_ctime_ns}"
    place.mkdir(parents=True, exist_ok=True)
    with FileLock(place / "lock"):
        if not folder.exists():
            for stale in place.glob("*/"):
                shutil.rmtree(stale)
            (place / "partial").mkdir()
            _extract(path, place / "partial")
            (place / "partial").rename(folder)
    return _inside_wrapper(folder)

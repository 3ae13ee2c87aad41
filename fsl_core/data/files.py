"""List the photos in a folder, and find the one that a table's cell names."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from ..errors import FewShotError
from .formats import OTHER_PHOTOS, is_photo

Classes = dict[str, list[str]]


def is_clutter(name: str) -> bool:
    """Return whether a file or folder is one that systems leave behind."""
    system = (
        "__macosx",
        "thumbs.db",
        "desktop.ini",
        "@eadir",
        "$recycle.bin",
        "lost+found",
    )
    return name.startswith(".") or name.lower() in system


def nfc(text: str) -> str:
    """macOS stores an accent apart from its letter; other systems and spreadsheets do
    not.
    """
    return unicodedata.normalize("NFC", text)


def _leads_back(link: Path) -> bool:
    """Return whether a link's target holds the link, so that following it would never
    end.
    """
    target = link.resolve()
    return any(
        parent.resolve().is_relative_to(target) for parent in link.absolute().parents
    )


def subfolders(folder: Path) -> list[Path]:
    """Return the folders directly inside `folder`, less clutter and links that lead
    back.
    """
    with os.scandir(folder) as entries:
        inner = [Path(e.path) for e in entries if e.is_dir() and not is_clutter(e.name)]
    return sorted(
        path for path in inner if not (path.is_symlink() and _leads_back(path))
    )


def photos_in(folder: Path) -> list[str]:
    """Return the photos directly inside `folder`."""
    with os.scandir(folder) as entries:
        files = [e.path for e in entries if not (e.is_dir() or is_clutter(e.name))]
    photos = sorted(filter(is_photo, files))
    # A camera's RAW file beside its JPEG is the same photo.
    readable = {
        p.rpartition(".")[0] for p in photos if not p.lower().endswith(OTHER_PHOTOS)
    }
    return [
        p
        for p in photos
        if not p.lower().endswith(OTHER_PHOTOS) or p.rpartition(".")[0] not in readable
    ]


def image_files(folder: Path) -> list[str]:
    """Return the photos at any depth below `folder`.

    A folder reached twice counts once.
    """
    found: list[str] = []
    waiting = [folder]
    visited = set()
    while waiting:
        current = waiting.pop()
        if (real := current.resolve()) in visited:
            continue
        visited.add(real)
        try:
            found += photos_in(current)
            inner = subfolders(current)
        except PermissionError as error:
            raise FewShotError(
                f"There is no permission to read {error.filename}. Grant it, or move "
                "that away."
            ) from None
        # Links wait until last, so that a photo goes by its own path where it has one.
        links = [path for path in inner if path.is_symlink()]
        waiting = [*links, *waiting, *(path for path in inner if path not in links)]
    return sorted(found)


def grouped(pairs: Iterable[tuple[str, str]]) -> Classes:
    """Collect (class, file) pairs into classes, sorted by name."""
    classes: Classes = {}
    for name, file in pairs:
        classes.setdefault(name, []).append(file)
    return dict(sorted(classes.items()))


def _steps(path: str) -> list[str]:
    """Return a path's names, last first."""
    parts = nfc(path).replace("\\", "/").split("/")
    return [part for part in reversed(parts) if part not in ("", ".")] or [""]


class PhotoIndex:
    """Finds files by the names that a table in `home` gives them.

    A name may carry folders in front, with either kind of slash and even from another
    machine, and may lack its extension.
    """

    def __init__(self, files: Sequence[str], home: Path) -> None:
        self.home = home
        self.by_name = dict[str, list[str]]()
        folders = set()
        for file in files:
            folder, name = os.path.split(file)
            folders.add(folder)
            name = nfc(name).lower()
            for key in {name, name.rpartition(".")[0] or name}:
                self.by_name.setdefault(key, []).append(file)
        # The table's own folder is in every path, so it says nothing about which file
        # is meant.
        self.folders = {nfc(Path(f).name).lower() for f in folders if Path(f) != home}

    def _elsewhere(self, name: str) -> list[str]:
        """A table may also give the true path of a photo outside its own folder."""
        if "/" not in name and "\\" not in name:
            return []
        path = str(self.home / name.replace("\\", "/"))
        return [path] if os.path.isfile(path) and is_photo(path) else []  # noqa: PTH113

    def knows(self, name: str) -> bool:
        """Return whether any photo goes by this name."""
        return _steps(name)[0].lower() in self.by_name or bool(self._elsewhere(name))

    def find(self, name: str, hints: Iterable[str] = ()) -> list[str]:
        """Return the files that `name` may mean.

        `hints` are folders to prefer among several.
        """
        if exact := self._elsewhere(name):
            return [os.path.normpath(exact[0])]
        wanted = _steps(name)
        files = self.by_name.get(wanted[0].lower(), [])
        beside = _steps(str(self.home / name))
        files = [file for file in files if _steps(file) == beside] or self._closest(
            wanted, files
        )
        for hint in hints:
            files = [file for file in files if hint in _steps(file)[1:]] or files
        return [os.path.normpath(file) for file in files]

    def _closest(self, wanted: list[str], files: list[str]) -> list[str]:
        """Return the files whose paths end most like `wanted`.

        Letter case only breaks ties.
        """
        lowered = [step.lower() for step in wanted]

        def likeness(file: str) -> tuple[int, int]:
            steps = _steps(file)
            same = (
                a == b.lower() for a, b in zip(lowered[1:], steps[1:], strict=False)
            )
            return len(list(takewhile(bool, same))), sum(map(str.__eq__, wanted, steps))

        best = max(map(likeness, files), default=(0, 0))
        # "cats/1.jpg" must not stand for dogs/1.jpg just because the cats' one is
        # missing.
        if not best[0] and self.folders.intersection(lowered[1:2]):
            return []
        return [file for file in files if likeness(file) == best]

"""Which files are photos, and what Pillow needs help with to open them."""

import io
import re
import struct
import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

IMAGE_SUFFIXES = (
    *(
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".mpo",
        ".png",
        ".webp",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
    ),
    *(
        ".ppm",
        ".pgm",
        ".pbm",
        ".pnm",
        ".jp2",
        ".tga",
        ".avif",
        ".heic",
        ".heif",
        ".hif",
    ),
)
# Photos that we cannot decode. They get an error, since a skipped photo would go
# unnoticed.
OTHER_PHOTOS = (
    *(
        ".arw",
        ".cr2",
        ".cr3",
        ".dng",
        ".nef",
        ".orf",
        ".pef",
        ".raf",
        ".raw",
        ".rw2",
        ".srw",
    ),
    *(".dcm", ".exr", ".jxl", ".psd"),
)
_SIGNATURE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP"
)
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
# Phones reach 200 megapixels and multi-shot studio cameras 400.
MAX_PIXELS = 500_000_000


def _start(path: str | Path) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(12)


def is_photo(path: str) -> bool:
    """Return whether a file is a photo, by its extension or else by its first bytes."""
    if path.lower().endswith(IMAGE_SUFFIXES + OTHER_PHOTOS):
        return True
    return Path(path).is_file() and bool(_SIGNATURE.match(_start(path)))


@cache
def _raise_pillows_limit() -> None:
    """Pillow's own size limit refuses some phones' photos."""
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def open_image(path: str | Path) -> Image.Image:
    """Open a file by what it holds, whatever its extension."""
    if (suffix := Path(path).suffix.lower()) in OTHER_PHOTOS:
        raise ValueError(f"{suffix} files are not read")
    _raise_pillows_limit()
    try:
        return Image.open(path)
    except (UnidentifiedImageError, ValueError):
        start = _start(path)
        if start[4:8] == b"ftyp":
            # Only phones' HEIC files need this package, so a machine may do without it.
            from pillow_heif import register_heif_opener

            register_heif_opener()
            return Image.open(path)
        if start.startswith(b"\x89PNG"):
            return Image.open(_without_metadata(Path(path).read_bytes()))
        if start.startswith((b"II*\0", b"MM\0*")) and (bands := _tiff_bands(path)) > 1:
            raise ValueError(
                f"it has {bands} bands, of a kind that is not read. Choose one or three"
            ) from None
        raise


def _without_metadata(png: bytes) -> io.BytesIO:
    """Drop a PNG's comments and profiles, for whose faults or size Pillow refuses the
    picture.
    """
    kept = [png[:8]]
    at = 8
    while at < len(png):
        end = at + 12 + int.from_bytes(png[at : at + 4])
        if png[at + 4 : at + 8] in _PNG_PICTURE_CHUNKS:
            kept.append(png[at:end])
        at = end
    return io.BytesIO(b"".join(kept))


def _tiff_bands(path: str | Path) -> int:
    with Path(path).open("rb") as file:
        try:
            tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
            file.seek(tags.next)
            tags.load(file)
        except struct.error:
            return 0
    return tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 0)


def _layout(tile: tuple) -> str:
    arguments = tile[3]
    return str(
        arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    )


def has_deep_colour(image: Image.Image) -> bool:
    """Return whether a file that is not yet decoded has 16 bits for each of its
    colours.
    """
    tiles = getattr(image, "tile", ())
    return bool(tiles) and all(
        re.fullmatch("RGBA?;16[BLN]", _layout(tile)) for tile in tiles
    )


def deep_colour(path: str | Path) -> np.ndarray:
    """Return such a file's uint16 values (H, W, 3).

    Pillow keeps only the high bytes, in which 12-bit data is nearly black. Told that
    the bytes are in the other order, it keeps the low ones.
    """
    with open_image(path) as high, open_image(path) as low:
        tiles = []
        for tile in getattr(low, "tile", ()):
            name = _layout(tile)
            big_endian = name[-1] == "B" or (name[-1] == "N" and sys.byteorder == "big")
            name = name[:-1] + ("L" if big_endian else "B")
            arguments = (name, *tile.args[1:]) if isinstance(tile.args, tuple) else name
            tiles.append(tile._replace(args=arguments))
        low.tile = tiles  # type: ignore[attr-defined]
        return (256 * np.asarray(high, np.uint16) + np.asarray(low))[..., :3]

"""The one place where an image file becomes pixels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import FewShotError

Photo = str | Path | Image.Image | np.ndarray
# Includes kinds that Pillow may be unable to open: an error is better than a skipped photo.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
# Phones reach 200 megapixels and multi-shot studio cameras 400.
MAX_PIXELS = 500_000_000
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"


class Unreadable(FewShotError):
    """A photo that cannot be decoded. `reason` holds no path."""

    def __init__(self, photo: Photo, reason: str) -> None:
        name = photo if isinstance(photo, str | Path) else f"in a {type(photo).__name__}"
        super().__init__(
            f"Cannot read the image {name}: {reason}. Save it again as JPEG or PNG, or remove it."
        )
        self.reason = reason


@cache
def _raise_pillows_limit() -> None:
    """Pillow's own size limit refuses some phones' photos."""
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def open_image(path: str | Path) -> Image.Image:
    """Open a file by what it holds, whatever its extension."""
    _raise_pillows_limit()
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        with Path(path).open("rb") as file:
            if file.read(8)[4:] != b"ftyp":
                raise
    # Only phones' HEIC files need this package, so a machine without it can read all others.
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return Image.open(path)


def _bytes(values: np.ndarray) -> np.ndarray:
    """Scale pixels of any usual type to 8 bits."""
    if values.dtype.kind in "bf":
        top = 1 if values.max() <= 1 else 255
    else:
        top = 65535 if values.dtype.itemsize == 2 or values.max() > 255 else 255
    if not 0 <= values.min() <= values.max() <= top:
        raise ValueError(f"its values are not between 0 and {top}")
    return (values * (255 / top)).round().astype(np.uint8)


def _as_shown(image: Image.Image) -> Image.Image:
    """Return the picture as a viewer shows it: upright, 8-bit grey or RGB, on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        # Pillow's own conversion clips at 255, which turns 16-bit pictures white.
        image = Image.fromarray(_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    # Grey is three times as quick to shrink, and gives the same pixels.
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _from_array(photo: Any) -> Image.Image:
    values = np.asarray(photo)
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(f"its shape is {values.shape}, not (H, W), (H, W, 3) or (H, W, 4)")
    return Image.fromarray(_bytes(values))


def _squash(image: Image.Image, size: int) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    # The gap lets a camera's photo be shrunk roughly first, at a fifth of the cost.
    small = _as_shown(image).resize((size, size), Image.Resampling.LANCZOS, reducing_gap=3)
    return np.array(small.convert("RGB"))


def read_image(photo: Photo, size: int) -> np.ndarray:
    """Return the whole picture, squashed to uint8 (size, size, 3). Nothing is cropped."""
    try:
        if not isinstance(photo, str | Path):
            return _squash(photo if isinstance(photo, Image.Image) else _from_array(photo), size)
        with open_image(photo) as image:
            return _squash(image, size)
    except Image.DecompressionBombError:
        raise Unreadable(photo, _TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable(photo, "it is empty, damaged or not an image") from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise Unreadable(photo, getattr(error, "strerror", None) or str(error).strip()) from None


def read_or_fail(
    photos: Sequence[Any], size: int, batch: int
) -> Iterator[list[tuple[Any, np.ndarray | Unreadable]]]:
    """Yield batches of (photo, its pixels or its error). The next is read while one is in use."""

    def read(photo: Photo) -> tuple[Photo, np.ndarray | Unreadable]:
        try:
            return photo, read_image(photo, size)
        except Unreadable as error:
            # A fresh error, since the traceback would keep the decoder's memory alive.
            return photo, Unreadable(photo, error.reason)

    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
        coming = pool.map(read, photos[:batch])
        for start in range(batch, len(photos) + batch, batch):
            ready, coming = coming, pool.map(read, photos[start : start + batch])
            yield list(ready)


def read_batches(photos: Sequence[Photo], size: int, batch: int) -> Iterator[list[np.ndarray]]:
    """Yield batches of pixels, and fail at the first photo that cannot be read."""
    for pairs in read_or_fail(photos, size, batch):
        for _, pixels in pairs:
            if isinstance(pixels, Unreadable):
                raise pixels
        yield [pixels for _, pixels in pairs if isinstance(pixels, np.ndarray)]

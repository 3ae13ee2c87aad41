"""The one place where an image file becomes pixels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import FewShotError
from ..limits import MAX_IMAGE_SIZE, require_within
from ..pixels import to_bytes
from .formats import MAX_PIXELS, deep_colour, has_deep_colour, open_image

Photo = str | Path | Image.Image | np.ndarray
# What makes a picture upright, for each EXIF orientation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A draft is decoded at no less than this many times the size that is asked for.
DRAFT_GAP = 2
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"


class Unreadable(FewShotError):
    """A photo that cannot be decoded. `reason` holds no path."""

    def __init__(self, photo: Photo, reason: str) -> None:
        name = (
            photo if isinstance(photo, str | Path) else f"in a {type(photo).__name__}"
        )
        super().__init__(
            f"Cannot read the image {name}: {reason}. Save it again as JPEG or PNG, "
            "or remove it."
        )
        self.reason = reason


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Read the orientation alone. Faults in other metadata do no harm."""
    with suppress(SyntaxError, ValueError, TypeError, OSError):
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _as_shown(image: Image.Image, path: str | Path | None) -> Image.Image:
    """Return the picture as a viewer shows it: upright, 8-bit grey or RGB, on white."""
    deep = path and has_deep_colour(image)
    image.load()  # A TIFF turns itself upright here.
    turn = _turn(image)
    if path and deep:
        alpha = image.getchannel("A") if image.mode == "RGBA" else None
        image = Image.fromarray(to_bytes(deep_colour(path)))
        if alpha:
            image.putalpha(alpha)
    elif image.mode[0] in "IF":
        # Pillow's own conversion clips at 255, which turns 16-bit pictures white.
        image = Image.fromarray(to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(
            Image.new("RGBA", image.size, "white"), image.convert("RGBA")
        )
    # Grey is three times as quick to shrink, and gives the same pixels.
    image = image.convert("L" if image.mode in ("1", "L") else "RGB")
    return image if turn is None else image.transpose(turn)


def _from_array(photo: Any) -> Image.Image:
    values = np.asarray(photo)
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(
            f"its shape is {values.shape}, not (H, W), (H, W, 3) or (H, W, 4)"
        )
    if values.shape[2:] == (4,):
        # Opacity need not have the colours' range.
        return Image.fromarray(
            np.dstack([to_bytes(values[..., :3]), to_bytes(values[..., 3])])
        )
    return Image.fromarray(to_bytes(values))


def _squash(
    image: Image.Image, size: int, path: str | Path | None = None, draft: bool = False
) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if draft:
        image.draft(None, (DRAFT_GAP * size, DRAFT_GAP * size))
    # The gap lets a camera's photo be shrunk roughly first, at a fifth of the cost.
    small = _as_shown(image, path).resize(
        (size, size), Image.Resampling.LANCZOS, reducing_gap=3
    )
    return np.array(small.convert("RGB"))


def read_image(photo: Photo, size: int, draft: bool = False) -> np.ndarray:
    """Return the whole picture, squashed to uint8 (size, size, 3).

    Nothing is cropped. With `draft`, a large JPEG file is shrunk while it is decoded,
    which is several times as fast, and changes the pixels by a level or so.
    """
    require_within("image size", size, 1, MAX_IMAGE_SIZE)
    try:
        if not isinstance(photo, str | Path):
            return _squash(
                photo if isinstance(photo, Image.Image) else _from_array(photo), size
            )
        with open_image(photo) as image:
            return _squash(image, size, photo, draft)
    except MemoryError:
        raise  # The photo is not at fault.
    except Image.DecompressionBombError:
        raise Unreadable(photo, _TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable(photo, "it is empty, damaged or not an image") from None
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise Unreadable(
            photo, getattr(error, "strerror", None) or str(error).strip()
        ) from None


def read_or_fail(
    photos: Sequence[Any], size: int, batch: int, draft: bool = False
) -> Iterator[list[tuple[Any, np.ndarray | Unreadable]]]:
    """Yield batches of (photo, its pixels or its error).

    The next is read while one is in use.
    """

    def read(photo: Photo) -> tuple[Photo, np.ndarray | Unreadable]:
        try:
            return photo, read_image(photo, size, draft)
        except Unreadable as error:
            # A fresh error, since the traceback would keep the decoder's memory alive.
            return photo, Unreadable(photo, error.reason)

    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
        coming = pool.map(read, photos[:batch])
        for start in range(batch, len(photos) + batch, batch):
            ready = coming
            coming = pool.map(read, photos[start : start + batch])
            yield list(ready)


def read_batches(
    photos: Sequence[Photo], size: int, batch: int, draft: bool = False
) -> Iterator[list[np.ndarray]]:
    """Yield batches of pixels, and fail at the first photo that cannot be read."""
    for pairs in read_or_fail(photos, size, batch, draft):
        for _, pixels in pairs:
            if isinstance(pixels, Unreadable):
                raise pixels
        yield [pixels for _, pixels in pairs if isinstance(pixels, np.ndarray)]

"""The one place where an image file becomes pixels."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import FewShotError

# Includes kinds that Pillow may be unable to open: an error is better than a skipped photo.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".avif", ".heic", ".heif"),
)


def to_rgb(image: Image.Image) -> Image.Image:
    """Return the picture as a viewer shows it: upright, 8-bit RGB, transparency on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255, which turns the picture white.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_image(path: str | Path, size: int) -> np.ndarray:
    """Return the whole picture, squashed to uint8 (size, size, 3). Nothing is cropped."""
    try:
        with Image.open(path) as image:
            return np.array(to_rgb(image).resize((size, size), Image.Resampling.LANCZOS))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise FewShotError(
            f"Cannot read the image {path} ({error}). Save it again as JPEG or PNG, or remove it."
        ) from None

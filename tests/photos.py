"""Small synthetic photos whose class is plain to see."""

import zlib

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def photo(colour, name, size=(48, 36)):
    """Smooth blotches round one colour. They depend on `name` alone."""
    generator = np.random.default_rng(zlib.crc32(str(name).encode()))
    blotches = generator.integers(-40, 40, (4, 4, 3)) + COLOURS[colour]
    return Image.fromarray(blotches.astype(np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )


def write(root, counts, prefix=""):
    """Fill class folders.

    `counts` maps a folder's name to (colour, number of photos).
    """
    for label, (colour, count) in counts.items():
        (root / label).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            photo(colour, f"{prefix}{colour}{i}").save(
                root / label / f"{prefix}{i}.png"
            )
    return root


def each(count):
    return {colour: (colour, count) for colour in COLOURS}

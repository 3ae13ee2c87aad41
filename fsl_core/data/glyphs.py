"""`glyphs`: a data set of Omniglot's kind, drawn from the fonts that ship inside
matplotlib.

A class is a letter. Its images are different typefaces, bent and smudged as a pen
would.
"""

import math
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ..imageset import ImageSet

# Scripts that borrow letters from one another stay in one split.
SCRIPTS = {
    "train": ("LATIN", "GREEK", "CYRILLIC", "COPTIC"),
    "val": ("ARMENIAN", "HEBREW"),
    "test": ("GEORGIAN", "LAO"),
}
IMAGES_PER_CLASS = 20
MIN_FACES = 4
LOOK_ALIKE = 0.9
CANVAS = 48
SIDE = 28


def glyphs(split: str) -> ImageSet:
    """Return one split at 28 px, white on black."""
    letters = _letters()[split]
    generator = np.random.default_rng(list(SCRIPTS).index(split))
    drawings = []
    for letter in letters:
        faces = generator.permutation(_faces()[letter])
        pictures = torch.stack(
            [_draw(letter, str(face)) for face in faces[:IMAGES_PER_CLASS]]
        )
        repeated = pictures[torch.arange(IMAGES_PER_CLASS) % len(pictures)]
        drawings.append(_handwrite(repeated[:, None], generator))
    images = (
        (torch.cat(drawings) * 255)
        .round()
        .byte()
        .permute(0, 2, 3, 1)
        .expand(-1, -1, -1, 3)
    )
    labels = torch.arange(len(letters)).repeat_interleave(IMAGES_PER_CLASS)
    names = tuple(unicodedata.name(letter).lower() for letter in letters)
    return replace(
        ImageSet.from_tensors(images, labels, "glyphs", split), class_names=names
    )


@cache
def _faces() -> dict[str, list[str]]:
    """Map each unaccented letter to the font files that can draw it, plainest face
    first.
    """
    import matplotlib
    from matplotlib.ft2font import FT2Font

    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    files = [*folder.glob("DejaVu*.ttf"), *folder.glob("STIXGeneral*.ttf")]
    faces = defaultdict(list)
    for file in sorted(files, key=lambda file: (len(file.name), file.name)):
        for letter in map(chr, FT2Font(str(file)).get_charmap()):
            # The tables of Unicode 3.2 are the same in every Python.
            known = unicodedata.ucd_3_2_0.category(letter) in ("Lu", "Ll", "Lo")
            accented = unicodedata.decomposition(
                letter
            ) or " WITH " in unicodedata.name(letter, "")
            if known and not accented:
                faces[letter].append(str(file))
    return {
        letter: found
        for letter, found in sorted(faces.items())
        if len(found) >= MIN_FACES
    }


@cache
def _letters() -> dict[str, list[str]]:
    """Return each split's letters.

    Of look-alikes (Latin A, Greek Alpha), the first stays.
    """
    candidates = [
        (split, letter)
        for split, scripts in SCRIPTS.items()
        for letter in _faces()
        if unicodedata.name(letter).split()[0] in scripts
    ]
    plain = torch.stack(
        [_draw(letter, _faces()[letter][0]) for _, letter in candidates]
    )
    blurred = F.avg_pool2d(plain, 5, stride=2).flatten(1).double()
    repeats = (torch.corrcoef(blurred) > LOOK_ALIKE).tril(-1).any(dim=1).tolist()
    kept = [
        pair for pair, repeat in zip(candidates, repeats, strict=True) if not repeat
    ]
    return {
        split: [letter for part, letter in kept if part == split] for split in SCRIPTS
    }


@cache
def _font(file: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, CANVAS, layout_engine=ImageFont.Layout.BASIC)


def _draw(letter: str, face: str) -> Tensor:
    """Return the letter centred and scaled to a common size, as (CANVAS, CANVAS) in [0,
    1].
    """
    page = Image.new("L", (3 * CANVAS, 2 * CANVAS))
    ImageDraw.Draw(page).text((CANVAS, CANVAS // 4), letter, 255, _font(face))
    left, top, right, bottom = page.getbbox() or (0, 0, 1, 1)
    side = round(1.5 * max(right - left, bottom - top))
    x = (left + right - side) // 2
    y = (top + bottom - side) // 2
    square = page.crop((x, y, x + side, y + side))
    return torch.from_numpy(np.array(square.resize((CANVAS, CANVAS)))) / 255


def _handwrite(pictures: Tensor, generator: np.random.Generator) -> Tensor:
    """Turn, stretch, shift and wobble each of (N, 1, CANVAS, CANVAS), then vary its
    pen.
    """

    def noise(*shape: int) -> Tensor:
        return torch.from_numpy(
            generator.uniform(-1, 1, (len(pictures), *shape))
        ).float()

    angle = noise() * math.radians(15)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(
        -1, 2, 2
    )
    affine = torch.cat([turn + 0.15 * noise(2, 2), 0.15 * noise(2, 1)], dim=2)
    grid = F.affine_grid(affine, list(pictures.shape), align_corners=False)
    wobble = F.interpolate(
        0.1 * noise(2, 5, 5), size=CANVAS, mode="bilinear", align_corners=True
    )
    bent = F.grid_sample(
        pictures, grid + wobble.permute(0, 2, 3, 1), align_corners=False
    )
    ink = F.interpolate(bent, size=SIDE, mode="bilinear", antialias=True)
    return ink.clamp(0, 1) ** (2 ** noise(1, 1, 1))

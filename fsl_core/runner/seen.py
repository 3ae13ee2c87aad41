"""Recognise the classes that a model has trained on, by the pixels of any of their
images.

An image's fingerprint is the signs of its 64 lowest spatial frequencies. They survive
another file format, recompression and resizing, and are too few to rebuild the picture
from.
"""

import base64
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..imageset import ImageSet

SIDE = 16
FREQUENCIES = 8
# A sign near zero may flip in a copy, so each image is looked up with its least sure
# ones flipped.
DOUBTFUL_SIGNS = 2
STORED_BYTES = 5
# Pictures with less detail than this, such as a plain bar or a blank, are shared by
# many classes.
LEAST_DETAIL = 0.5
# Large sets have a few pictures that are filed under two classes.
STRAY_SHARE = 0.01


@cache
def _cosines() -> Tensor:
    frequencies = torch.arange(1, FREQUENCIES + 1)[:, None]
    return (
        torch.cos(torch.pi * frequencies * (torch.arange(SIDE) + 0.5) / SIDE)
        / (SIDE / 2) ** 0.5
    )


def _spectra(data: ImageSet) -> np.ndarray:
    """Return each image's lowest frequencies, as (N, 64)."""
    spectra = torch.empty(len(data), FREQUENCIES**2)
    at_once = max(1, 2**21 // data.images.shape[1] ** 2)
    for images, out in zip(
        data.images.split(at_once), spectra.split(at_once), strict=True
    ):
        green = images[:, None, :, :, 1].float()  # JPEG keeps it best
        small = F.interpolate(green, SIDE, mode="bilinear", antialias=True)
        out[:] = (_cosines() @ small @ _cosines().T).flatten(1)
    return spectra.numpy()


def _pack(signs: np.ndarray) -> np.ndarray:
    # A negative has all its signs flipped, and is the same picture.
    signs = signs ^ signs[:, :1]
    whole = np.packbits(signs, axis=1).view(">u8")[:, 0].astype(np.uint64)
    # A prime that fits the stored bytes keeps something of every sign.
    return whole % np.uint64(2 ** (8 * STORED_BYTES) - 87)


def _detailed(spectra: np.ndarray) -> np.ndarray:
    return np.median(np.abs(spectra), axis=1) > LEAST_DETAIL


def fingerprints(*sets: ImageSet) -> np.ndarray:
    """Return the fingerprints of these sets' images, sorted."""
    spectra = np.concatenate([_spectra(data) for data in sets])
    return np.unique(_pack(spectra[_detailed(spectra)] > 0))


def known_images(data: ImageSet, known: np.ndarray) -> np.ndarray:
    """Return whether each image has one of the `known` fingerprints."""
    spectra = _spectra(data)
    doubtful = np.abs(spectra).argsort(axis=1)[:, :DOUBTFUL_SIGNS]
    rows = np.arange(len(data))
    found = np.zeros(len(data), dtype=bool)
    for choice in range(2**DOUBTFUL_SIGNS):
        signs = spectra > 0
        for place in range(DOUBTFUL_SIGNS):
            signs[rows, doubtful[:, place]] ^= bool(choice >> place & 1)
        found |= np.isin(_pack(signs), known)
    return found & _detailed(spectra)


def seen_classes(
    data: ImageSet, known: np.ndarray, lowest_digests: str = ""
) -> np.ndarray:
    """Return whether each class has known images, or one of `lowest_digests`' files."""
    if not len(data):
        return np.zeros(0, dtype=bool)
    counts = np.add.reduceat(known_images(data, known).astype(int), data.class_starts)
    same_file = np.isin(data.digests >> 2, _unpack_digests(lowest_digests))
    has_file = np.logical_or.reduceat(same_file, data.class_starts)
    return has_file | (counts >= np.maximum(1, STRAY_SHARE * data.class_sizes))


def to_text(known: np.ndarray) -> str:
    """Pack fingerprints for a file's header."""
    rows = known.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :STORED_BYTES]
    return base64.b64encode(rows.tobytes()).decode()


def from_text(text: str) -> np.ndarray:
    """Undo `to_text`."""
    rows = np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, STORED_BYTES)
    return np.pad(rows, ((0, 0), (0, 8 - STORED_BYTES))).view("<u8")[:, 0]


def lowest_digests(*sets: ImageSet, inherited: str = "") -> str:
    """Pack one file's digest for each class.

    That is all that a record without weights knows.
    """
    lowest = np.concatenate(
        [np.minimum.reduceat(d.digests, d.class_starts) for d in sets]
    )
    # The low two bits are dropped: they only tell Omniglot's turns apart.
    values = {*(lowest >> 2).tolist(), *_unpack_digests(inherited)}
    packed = b"".join(value.to_bytes(6) for value in sorted(values))
    return base64.b64encode(packed).decode()


def _unpack_digests(text: str) -> list[int]:
    packed = base64.b64decode(text)
    return [int.from_bytes(packed[i : i + 6]) for i in range(0, len(packed), 6)]

"""Bring pixel values of any type and range to 8 bits."""

import numpy as np

# The white of 8, 10, 12, 14 and 16 bits. Cameras and scanners store all of them in 16.
WHITES = (255, 1023, 4095, 16383, 65535)
# Resampling pushes floats a little past black and white.
OVERSHOOT = 0.2


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    """Return the first usual range that the values fill, or else their own."""
    low = float(values.min())
    high = float(values.max())
    slack = OVERSHOOT if values.dtype.kind == "f" else 0
    for white in (1, *WHITES):
        fits = -slack * high <= low and high <= (1 + slack) * white
        if fits and (high >= white / 16 or low == high):
            return 0, white
    return low, high


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Return uint8 pixels.

    NaN, which marks missing data in maps and scans, turns black.
    """
    if values.dtype == np.uint8:
        return values
    known = np.isfinite(values)
    if not known.any():
        raise ValueError("none of its values is a finite number")
    black, white = _black_and_white(values[known])
    shares = (np.where(known, values, black) - black) / ((white - black) or 1)
    return (255 * shares.clip(0, 1)).round().astype(np.uint8)

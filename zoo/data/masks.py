"""A mask: uint8 (height, width) of the upright picture, with the index of each pixel's class, or IGNORED."""

from functools import cache

import numpy as np

from zoo.base.arrays import Array

IGNORED = 255  # a pixel that neither the loss nor the scores count
_VALUES = 256
_PIXELS_AT_ONCE = 2**22  # counting makes eight bytes of each


def count_pixels(mask: Array) -> Array:
    """How many pixels have each of the 256 values."""
    pixels = mask.reshape(-1)
    counts = np.zeros(_VALUES, np.int64)
    for start in range(0, len(pixels), _PIXELS_AT_ONCE):
        counts += np.bincount(pixels[start : start + _PIXELS_AT_ONCE], minlength=_VALUES)
    return counts


@cache
def palette() -> Array:
    """Pascal VOC's colours, uint8 (256, 3). An index deals its bits out to red, green and blue, from their top down."""
    bits = (np.arange(_VALUES)[:, None] >> np.arange(9)) & 1  # (index, bit)
    return np.asarray(np.array([128, 64, 32]) @ bits.reshape(_VALUES, 3, 3), np.uint8)

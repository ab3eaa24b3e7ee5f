"""A mask: uint8 (height, width) of the upright picture, with the index of each pixel's class, or IGNORED."""

from functools import cache

import numpy as np
from attrs import frozen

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


@frozen(eq=False)
class PixelCounts:
    """What the masks of a data set hold, so that no one need decode them to know it."""

    values: Array  # uint8 (columns,): the class that each column counts, or IGNORED
    counts: Array  # (examples, columns)

    def total(self, examples: Array) -> Array:
        """As `count_pixels`, of these examples together."""
        totals = np.zeros(_VALUES, np.int64)
        np.add.at(totals, self.values, self.counts[examples].sum(axis=0, dtype=np.int64))
        return totals

    def values_in(self, example: int) -> Array:
        return np.asarray(self.values[self.counts[example] > 0])


@cache
def palette() -> Array:
    """Pascal VOC's colours, uint8 (256, 3). An index deals its bits out to red, green and blue, from their top down."""
    bits = (np.arange(_VALUES)[:, None] >> np.arange(9)) & 1  # (index, bit)
    return np.asarray(np.array([128, 64, 32]) @ bits.reshape(_VALUES, 3, 3), np.uint8)

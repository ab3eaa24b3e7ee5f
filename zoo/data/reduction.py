"""Large JPEG files, decoded no finer than a run can use them, and kept in memory as far as they fit."""

import math
import os
import threading
from collections.abc import Callable, Sequence

import numpy as np

from zoo.base.arrays import Array
from zoo.data.findings import read_changed
from zoo.data.images import Picture, Size, jpeg_size, read_reduced
from zoo.data.prefetch import spread

_MOST_BYTES = 2**30
_LARGEST_SCALE = 0.5  # the mildest that a JPEG decoder has
_SAMPLED_FILES = 256


class Reducer:
    """`scale_of` gives the scale that a run needs of a picture of some size.

    Targets need no change: boxes are fractions of their picture, and a mask is laid over all of it.
    A picture has the same pixels whether it was kept or not. None is dropped to make room: each epoch asks for all in
    a new order, so one is as likely to be needed as another.
    """

    def __init__(self, scale_of: Callable[[Size], float]) -> None:
        self._scale_of = scale_of
        self._kept: dict[tuple[str, int, int], Array] = {}  # by the file's path, size and time
        self._room = _MOST_BYTES
        self._lock = threading.Lock()

    def finds_large(self, paths: Sequence[str]) -> bool:
        """Whether it would reduce any of a sample of these files."""
        sample = spread(paths, _SAMPLED_FILES)
        sizes = read_changed("looking for large photos", sample, lambda number: [jpeg_size(sample[number])])
        return any(self._reduced_size(size[0]) for size in sizes if isinstance(size, list) and size[0])

    def reduce(self, picture: Picture) -> Picture:
        """The pixels of a large JPEG file. Any other picture stays as it is. Raises UnreadableImage."""
        if not isinstance(picture, str):
            return picture
        try:
            status = os.stat(picture)
        except (OSError, ValueError):
            return picture  # whoever reads it names the fault
        key = picture, status.st_size, status.st_mtime_ns
        if key in self._kept:
            return self._kept[key]
        image = read_reduced(picture, self._reduced_size)
        if image is None:
            return picture
        pixels = np.asarray(image)  # read-only
        with self._lock:
            if key not in self._kept and pixels.nbytes <= self._room:
                self._kept[key] = pixels
                self._room -= pixels.nbytes
        return pixels

    def _reduced_size(self, size: Size) -> Size | None:
        """None for a picture that is not large."""
        width, height = size
        scale = self._scale_of((width, height))
        return (math.ceil(width * scale), math.ceil(height * scale)) if scale <= _LARGEST_SCALE else None

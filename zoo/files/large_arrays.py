"""Arrays that grow with a data set, and so may not fit in memory."""

import math
import os
import tempfile

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason

_MOST_BYTES_IN_MEMORY = 2**28


def large_zeros(shape: tuple[int, ...]) -> Array:
    """In float32. A large one lies in a temporary file without a name, which goes with the array or the process."""
    size = 4 * math.prod(shape)
    if size <= _MOST_BYTES_IN_MEMORY:
        return np.zeros(shape, np.float32)
    try:
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # or a full disk would end the process at a later write
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, np.float32, "r+", shape=shape)
    except OSError as error:
        raise ZooError(
            f"cannot keep {size / 1e9:.1f} GB of embeddings in a temporary file: {reason(error)}. Free some space, or "
            "set TMPDIR."
        ) from error

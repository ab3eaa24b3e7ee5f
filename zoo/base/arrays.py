"""The conventions for arrays: canonical weights, and the two layouts of a batch."""

import math
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Weights = dict[str, Array]
DataFormat = Literal["NCHW", "NHWC"]
T = TypeVar("T")

PARITY = 1e-4
AXES_INTO = {"NCHW": [0, 3, 1, 2], "NHWC": [0, 2, 3, 1]}  # the transpose of a batch of maps from the other layout
_LARGEST_BFLOAT16 = (2 - 2.0**-7) * 2.0**127


def in_layout(data_format: DataFormat, channels: T, height: T, width: T) -> tuple[T, T, T]:
    return (channels, height, width) if data_format == "NCHW" else (height, width, channels)


def channel_axis(data_format: DataFormat) -> int:
    """Right for maps and for vectors."""
    return 1 if data_format == "NCHW" else -1


def relayout(batch: Array, source: DataFormat, target: DataFormat) -> Array:
    """A view of a batch of maps in another layout."""
    return batch if source == target else batch.transpose(AXES_INTO[target])


def difference(actual: Array, expected: Array) -> float:
    """max |actual - expected| / max |expected|, or infinity if they cannot be compared. Parity is PARITY or less."""
    if actual.shape != expected.shape:
        return math.inf
    with np.errstate(all="ignore"):
        gap = float(np.abs(actual - expected).max())
        scale = float(np.abs(expected).max())
    if gap == 0:
        return 0.0
    if not math.isfinite(gap) or scale == 0:
        return math.inf
    return gap / scale


def in_float32(weights: Weights) -> Weights:
    return {name: array.astype(np.float32, copy=False) for name, array in weights.items()}


def number_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  teaches NumPy the name, and takes a second

    return np.dtype(name)


def narrowed(weights: Weights, dtype: str) -> Weights:
    """The weights in another type. A tensor that would overflow in it stays float32."""
    narrow_type = number_type(dtype)
    largest = _LARGEST_BFLOAT16 if dtype == "bfloat16" else float(np.finfo(narrow_type).max)

    def narrow(array: Array) -> Array:
        fits = float(np.abs(array).max()) <= largest
        return array.astype(narrow_type if fits else np.float32, copy=False)

    return {name: narrow(array) for name, array in weights.items()}

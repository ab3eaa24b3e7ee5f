"""Moving a mask with its picture. Each pixel takes the class that lies under its centre, so none is ever blended."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.data.augmentation.geometry import Geometry
from zoo.data.augmentation.warps import Warp
from zoo.data.masks import IGNORED
from zoo.data.preprocessing import Frame


def place_mask(mask: Array, frame: Frame, size: tuple[int, int], grid: tuple[int, int] | None = None) -> Array:
    """The mask of an input of (height, width) in which its picture lies in this frame; or of a coarser grid over it.

    What lies outside the picture is ignored.
    """
    rows, columns = grid or size
    down = ((np.arange(rows) + 0.5) * size[0] / rows - frame.top) / frame.height  # as shares of the picture
    across = ((np.arange(columns) + 0.5) * size[1] / columns - frame.left) / frame.width
    height, width = mask.shape
    placed: Array = mask[np.ix_(_to_pixels(down, height), _to_pixels(across, width))]
    placed[(down < 0) | (down >= 1)] = IGNORED
    placed[:, (across < 0) | (across >= 1)] = IGNORED
    return placed


def _to_pixels(shares: Array, length: int) -> Array:
    return np.asarray((shares * length).astype(np.intp).clip(0, length - 1))


class MaskGeometry(Geometry):
    KEYS = ("mask",)
    IS_PLACED = True
    BLENDS = False

    def warp(self, target: Array, frame: Frame, warps: Sequence[Warp], input_size: tuple[int, int]) -> Array:
        width, height = input_size
        mask = place_mask(target, frame, (height, width))
        for warp in warps:
            mask = warp.move_labels(mask, IGNORED)
        return mask

    def join(self, targets: Sequence[Array], frames: Sequence[Frame], size: tuple[int, int]) -> Array:
        width, height = size
        parts = [place_mask(target, frame, (height, width)) for target, frame in zip(targets, frames, strict=True)]
        return np.asarray(np.min(parts, 0))  # they do not overlap, and every class is below IGNORED

    def to_keys(self, target: Array, picture_size: tuple[int, int]) -> dict[str, Array]:
        return {"mask": target.copy()}

    def from_keys(self, result: Mapping[str, Any], target: Array, picture_size: tuple[int, int]) -> Array:
        mask = np.asarray(result["mask"])
        width, height = picture_size
        if mask.shape not in ((height, width), (height, width, 1)):
            raise ZooError(
                f"transform returned a mask of shape {mask.shape} for a picture of {height}x{width}. Give the mask "
                "the same geometry, as a (height, width) array."
            )
        values = np.unique(mask)
        # A class that was not there is the mark of a blend. Only 0 and IGNORED may fill a margin.
        is_known = np.isin(values, [0, IGNORED, *np.unique(target)])
        if not is_known.all():
            raise ZooError(
                f"transform returned a mask with the values {abridge(values[~is_known])}, which it was not given. "
                f"Resize and turn masks by the nearest pixel, and fill their margins with {IGNORED}."
            )
        return mask.reshape(height, width).astype(np.uint8)

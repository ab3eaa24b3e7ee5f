"""How a target follows its picture through augmentation."""

from collections.abc import Mapping, Sequence
from typing import Any

from zoo.base.arrays import Array
from zoo.data.augmentation.warps import Warp
from zoo.data.preprocessing import Frame


class Geometry:
    """That of a target which holds for the picture as a whole, such as a class. Sizes are (width, height)."""

    KEYS: tuple[str, ...] = ()  # under which a transform gets the target, and gives it back
    IS_PLACED = False  # whether it says where in the picture things are
    BLENDS = True  # whether there is a target for one picture laid over another

    def warp(self, target: Array, frame: Frame, warps: Sequence[Warp], input_size: tuple[int, int]) -> Array:
        """The target for an input as a picture of its own, once it is warped. `frame` is from before the warps."""
        return target

    def join(self, targets: Sequence[Array], frames: Sequence[Frame], size: tuple[int, int]) -> Array:
        """The target of a picture in which others lie side by side. Only a geometry that IS_PLACED is asked."""
        raise NotImplementedError

    def to_keys(self, target: Array, picture_size: tuple[int, int]) -> dict[str, Array]:
        """The target as a transform takes it, in arrays of its own."""
        return {}

    def from_keys(self, result: Mapping[str, Any], target: Array, picture_size: tuple[int, int]) -> Array:
        """What a transform made of `target`, for the picture that it returned."""
        return target

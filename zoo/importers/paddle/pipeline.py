"""A toolkit's steps on a picture, gathered into one input size and one Preprocessing. Sizes are (height, width)."""

import math
from collections.abc import Sequence
from typing import Any

from attrs import define, evolve, field

from zoo.base.errors import ZooError
from zoo.graph.ops import Pair
from zoo.graph.spec import UNSCALED, Preprocessing, crop_fraction_for

_LONGEST_SIDE = 2**14

# For each library's ways to resample: our interpolation, whether it antialiases, and whether the two are the same.
_RESAMPLING = {
    ("OpenCV", "nearest"): ("nearest", False, False),  # which samples a pixel's corner, and ours its centre
    ("OpenCV", "bilinear"): ("bilinear", False, True),
    ("OpenCV", "bicubic"): ("bicubic", False, False),  # whose cubic has another parameter
    ("OpenCV", "area"): ("bilinear", True, False),
    ("OpenCV", "lanczos"): ("bicubic", False, False),
    ("Pillow", "nearest"): ("nearest", True, True),
    ("Pillow", "bilinear"): ("bilinear", True, True),
    ("Pillow", "bicubic"): ("bicubic", True, True),
    ("Pillow", "box"): ("bilinear", True, False),
    ("Pillow", "hamming"): ("bilinear", True, False),
    ("Pillow", "lanczos"): ("bicubic", True, False),
}
_BY_NUMBER = {
    "OpenCV": ("nearest", "bilinear", "bicubic", "area", "lanczos"),
    "Pillow": ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"),
}
_SPELLINGS = {"linear": "bilinear", "cubic": "bicubic", "lanczos4": "lanczos"}


@define
class Pipeline:
    """Each method takes one step. `differences` are clauses on what the toolkit does otherwise than we will."""

    size: Pair | None = None
    preprocessing: Preprocessing = UNSCALED
    differences: list[str] = field(factory=list)
    _short_side: int | None = None  # to which the picture was resized, while no crop has followed
    _is_normalized: bool = False

    def _set(self, **fields: Any) -> None:
        self.preprocessing = evolve(self.preprocessing, **fields)

    @property
    def _has_one_size(self) -> bool:
        """Whether every picture has `size` by now."""
        return self.size is not None and self.preprocessing.resize != "letterbox"

    def resample(self, method: int | str, library: str = "OpenCV") -> None:
        names = dict(enumerate(_BY_NUMBER[library]))
        name = names.get(method, "") if isinstance(method, int) else _SPELLINGS.get(method.lower(), method.lower())
        if (library, name) not in _RESAMPLING:
            raise ZooError(f"{library} has no fixed interpolation {method!r:.40}.")
        interpolation, antialias, is_same = _RESAMPLING[library, name]
        self._set(interpolation=interpolation, antialias=antialias)
        if not is_same:
            self.differences.append(f"it resamples with {library}'s {name}, and we with Pillow's {interpolation}")

    def stretch(self, size: Pair) -> None:
        if self._short_side or self.size not in (None, size):
            self.differences.append("it resizes twice, and we once")
        self._short_side = None
        self.size = _checked(size)
        if self.preprocessing.resize == "letterbox":
            self._set(resize="stretch")

    def fit_inside(self, size: Pair) -> None:
        """Resize, keeping the aspect."""
        if self._has_one_size:
            assert self.size
            factor = min(_checked(size)[0] / self.size[0], size[1] / self.size[1])
            self.stretch((round(self.size[0] * factor), round(self.size[1] * factor)))
            return
        self.size = _checked(size)
        self._set(resize="letterbox")

    def resize_short_side(self, length: int, longest: int | None = None) -> None:
        if longest and longest <= _LONGEST_SIDE:
            self.fit_inside((length, longest))
        elif self.size:
            self.fit_inside((length, _LONGEST_SIDE) if self.size[0] <= self.size[1] else (_LONGEST_SIDE, length))
        else:
            self._short_side = _checked((length, length))[0]

    def crop_centre(self, size: Pair) -> None:
        if self._has_one_size and size == self.size:
            return
        height, width = _checked(size)
        before = (self._short_side, self._short_side) if self._short_side else self.size
        if before is None:
            self.differences.append("it crops pictures without resizing them, and we resize them first")
            before = size
        elif not self._short_side:
            self.differences.append(f"it resizes to {_spell(before)} and then crops, and we keep the aspect and crop")
        elif height != width:
            self.differences.append("it resizes the shorter side before a crop that is not square, and we fit the crop")
        if height > before[0] or width > before[1]:
            raise ZooError(f"it crops {_spell(size)} out of {_spell(before)}.")
        fraction = max(crop_fraction_for(height, before[0]), crop_fraction_for(width, before[1]))
        self._set(resize="crop", crop_fraction=fraction, crop_rounding="paddle")
        self.size = size
        self._short_side = None

    def pad(self, size: Pair) -> None:
        if self._has_one_size and size != self.size:
            assert self.size
            self.differences.append(f"it pads {_spell(self.size)} to {_spell(size)}, and we resize to that")
        elif not self._has_one_size:
            self._set(resize="letterbox")
        self.size = _checked(size)
        self._short_side = None

    def pad_to_multiple(self, step: int) -> None:
        if self._short_side:
            self.pad((self._short_side, self._short_side))
        if self.size and step > 1:
            self.pad(round_up(self.size, step))

    def normalize(self, scale: float, mean: Sequence[float], std: Sequence[float]) -> None:
        if self._is_normalized:
            raise ZooError("it normalizes for a second time.")
        self._is_normalized = True
        self._set(scale=scale, mean=tuple(mean), std=tuple(std))

    def reverse_channels(self) -> None:
        now = self.preprocessing
        self._set(channel_order="bgr" if now.channel_order == "rgb" else "rgb", mean=now.mean[::-1], std=now.std[::-1])

    def finish(self) -> None:
        if self._short_side:
            self.pad((self._short_side, self._short_side))
        if self.size is None:
            self.differences.append("it keeps each picture's size, and we stretch all to the model's input size")
        elif self.preprocessing.resize == "letterbox":
            self.differences.append(
                f"it keeps the aspect and pads in its own way, and we centre the picture on grey in {_spell(self.size)}"
            )


def round_up(size: Pair, step: int) -> Pair:
    return math.ceil(size[0] / step) * step, math.ceil(size[1] / step) * step


def _checked(size: Pair) -> Pair:
    if min(size) < 1 or max(size) > _LONGEST_SIDE:
        raise ZooError(f"{_spell(size)} is no size for a picture.")
    return size


def _spell(size: Pair) -> str:
    return f"{size[0]}x{size[1]}"

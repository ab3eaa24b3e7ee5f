"""The values that a stored mask holds, before anyone knows which classes they stand for.

A value is a grey level, an id or a palette's index as it stands, or else a colour as `pack_colours` gives it.
"""

from typing import NamedTuple

import numpy as np
from attrs import evolve, field, frozen
from PIL import ExifTags, Image, ImageOps

from zoo.base.arrays import Array
from zoo.data.encoded import Encoded
from zoo.data.images import JPEG_FORMATS, UPRIGHT, UnreadableImage, open_image

FIRST_COLOUR = 1 << 24
BLACK, WHITE = 0, 255
_JPEG_TINT = 24  # by so much the channels of a grey JPEG may differ
_PALETTE_SIZE = 256
_FEWEST_PHOTO_VALUES = 100
_MOST_SOLID_PHOTO = 0.3  # of its pixels


def pack_colours(rgb: Array) -> Array:
    """From [..., 3] to values. A grey is its level, so that it does not matter in which mode a file has it."""
    red, green, blue = (rgb[..., channel] for channel in range(3))
    is_grey = (red == green) & (green == blue)
    if is_grey.all():
        return red
    colours = FIRST_COLOUR | red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    return np.where(is_grey, red, colours)


def name_colour(value: int) -> str:
    return f"#{value - FIRST_COLOUR:06x}" if value >= FIRST_COLOUR else "#" + f"{value:02x}" * 3


class Runs(NamedTuple):
    """A mask has few, so they are quicker to count and to look up than its pixels."""

    values: Array
    lengths: Array


def find_runs(pixels: Array) -> Runs:
    pixels = pixels.reshape(-1)
    is_start = np.ones(len(pixels), bool)
    is_start[1:] = pixels[1:] != pixels[:-1]
    starts = np.flatnonzero(is_start)
    return Runs(pixels[starts].astype(np.int64), np.diff(starts, append=len(pixels)))


@frozen(eq=False)
class Survey:
    """What one mask holds. `solid` counts the pixels of each value that are inside a region, and not on an edge."""

    name: str  # for messages
    values: Array
    counts: Array
    solid: Array
    palette: Array | None  # the colour of each index
    is_lossy: bool

    def in_colours(self) -> "Survey":
        return self if self.palette is None else evolve(self, values=self.palette[self.values], palette=None)


@frozen(eq=False)
class StoredMask:
    """`is_upright` says that its own EXIF data has turned it."""

    pixels: Array  # (height, width)
    palette: Array | None = None
    is_lossy: bool = field(default=False, kw_only=True)
    is_upright: bool = field(default=False, kw_only=True)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def survey(self, name: str) -> Survey:
        runs = find_runs(self.pixels)
        values, places = np.unique(runs.values, return_inverse=True)
        corner = self.pixels[:-1, :-1]
        solid_runs = find_runs(corner[(corner == self.pixels[1:, :-1]) & (corner == self.pixels[:-1, 1:])])
        counts = np.bincount(places, runs.lengths)
        solid = np.bincount(np.searchsorted(values, solid_runs.values), solid_runs.lengths, len(values))
        return Survey(name, values, counts.astype(np.int32), solid.astype(np.int32), self.palette, self.is_lossy)


def read_mask(source: str | Image.Image | Encoded) -> StoredMask:
    """Raises UnreadableImage."""
    with open_image(source) as stored:
        is_upright = stored.getexif().get(ExifTags.Base.Orientation, UPRIGHT) != UPRIGHT
        is_lossy = stored.format in JPEG_FORMATS
        image = ImageOps.exif_transpose(stored) if is_upright else stored
        if image.mode in ("LA", "CMYK", "YCbCr"):
            image = image.convert("RGBA")
        pixels, palette = np.asarray(image), _read_palette(image)
    if palette is not None:
        indices = pixels > 0 if image.mode == "1" else np.atleast_3d(pixels)[..., 0]
        return StoredMask(indices.astype(np.uint8), palette, is_upright=is_upright)
    if is_lossy and pixels.ndim == 3 and np.ptp(pixels[..., :3], axis=2).max() <= _JPEG_TINT:
        pixels = pixels[..., 1]
    name = source if isinstance(source, str) else "its mask"
    return StoredMask(to_values(pixels, name), is_lossy=is_lossy, is_upright=is_upright)


def is_photo(path: str) -> bool:
    """Whether a file that may be a mask has many values and few regions."""
    try:
        survey = read_mask(path).survey(path)
    except UnreadableImage:
        return False
    return len(survey.values) > _FEWEST_PHOTO_VALUES and survey.solid.sum() < _MOST_SOLID_PHOTO * survey.counts.sum()


def _read_palette(image: Image.Image) -> Array | None:
    if image.mode == "1":
        return np.array([BLACK, WHITE])
    if image.mode not in ("P", "PA"):
        return None
    listed = image.getpalette() or []
    channels = np.zeros(3 * _PALETTE_SIZE, np.uint8)
    channels[: len(listed)] = listed
    return pack_colours(channels.reshape(-1, 3))


def to_values(pixels: Array, name: str) -> Array:
    """From (height, width) of whole numbers, or (height, width, 3 or 4) of bytes."""
    if pixels.dtype.kind == "f" and not (np.isfinite(pixels).all() and (pixels == np.rint(pixels)).all()):
        raise UnreadableImage(f"{name} holds fractions, as after a smooth resize. Give it whole class ids.")
    if pixels.ndim == 2:
        return pixels if pixels.dtype.kind in "iu" else pixels.astype(np.int32)
    channels = pixels.astype(np.uint8, copy=False)
    values = pack_colours(channels[..., :3])
    return values if channels.shape[2] == 3 else _apply_alpha(values, channels[..., 3])


def _apply_alpha(values: Array, alpha: Array) -> Array:
    """What is transparent is background. In a mask that is all black or white, only the opacity has the shape."""
    if alpha.min() == WHITE:
        return values
    if values.min() == values.max() and values.max() in (BLACK, WHITE):
        return alpha
    return np.where(alpha > 0, values, BLACK) if alpha.any() else values

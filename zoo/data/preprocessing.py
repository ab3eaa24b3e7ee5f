"""From a picture to a model's input, as its Preprocessing says."""

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.images import Picture, UnreadableImage, read_image
from zoo.graph.ops import Pair
from zoo.graph.spec import ModelSpec, Preprocessing, keeps_aspect

# A picture thinner than this is cropped as it is resized; resizing all of it first would take unbounded memory.
_MAX_ASPECT = 32

Region = tuple[float, float, float, float]  # left, top, right and bottom, in a picture's pixels


@frozen
class Frame:
    """Where a picture lies in an input, in the input's pixels. It may reach beyond. If mirrored, its width is < 0."""

    picture_size: tuple[int, int]  # its own width and height
    left: float
    top: float
    width: float
    height: float

    def place(self, boxes: Array) -> Array:
        """Corners (x1, y1, x2, y2) as fractions of the picture, to the input's pixels."""
        corners = boxes.reshape(-1, 2, 2) * (self.width, self.height) + (self.left, self.top)  # [boxes, corner, xy]
        return np.sort(corners, axis=1).reshape(-1, 4)  # mirroring swaps x1 and x2

    def recover(self, boxes: Array) -> Array:
        """Corners in the input's pixels, to fractions of the picture, clipped to it."""
        corners = (boxes.reshape(-1, 2, 2) - (self.left, self.top)) / (self.width, self.height)
        return np.clip(corners, 0, 1).reshape(-1, 4)


def preprocess(picture: Picture, spec: ModelSpec) -> Array:
    """One input, float32, with channels last."""
    return preprocess_with_frame(picture, spec)[0]


def preprocess_with_frame(picture: Picture, spec: ModelSpec) -> tuple[Array, Frame]:
    """One input, and where the picture lies in it. An input of its own size is measured as if it had the spec's."""
    return preprocess_planes(load(picture, spec.in_channels), spec)


def preprocess_planes(planes: list[Image.Image], spec: ModelSpec) -> tuple[Array, Frame]:
    """The same for a picture that is loaded."""
    size = input_size_for(planes[0].size, spec)
    resized = [resize(plane, size, spec.preprocessing) for plane in planes]
    frame = place_picture(planes[0].size, spec.input_size, spec.preprocessing)
    return normalize(stack_planes(resized), spec.preprocessing), frame


def input_size_for(picture_size: tuple[int, int], spec: ModelSpec) -> Pair:
    """The input's (height, width) for a picture of (width, height). The rounding follows transformers."""
    if not keeps_aspect(spec):
        return spec.input_size
    side, _ = spec.input_size
    assert spec.preprocessing.longest_side is not None
    longest = round(side * spec.preprocessing.longest_side)
    shorter, longer = sorted(picture_size)
    exact = longest * shorter / longer if longer / shorter * side > longest else side
    if round(exact) != shorter:
        shorter, longer = max(1, round(exact)), int(exact * longer / shorter)
    width, height = picture_size
    return (longer, shorter) if width < height else (shorter, longer)


def stack_inputs(inputs: Sequence[Array], spec: ModelSpec) -> Array:
    """One batch. Raises ZooError if they differ in size."""
    if len({each.shape for each in inputs}) > 1:
        raise ZooError(
            f"{spec.name} keeps each picture's aspect, so these inputs differ in size and make no batch. Preprocess "
            "one at a time, or load the model with preprocessing={'resize': 'stretch'}."
        )
    return np.stack(inputs)


def load(picture: Picture, channels: int) -> list[Image.Image]:
    """The picture as planes with this many channels in all: one RGB image, or else one grey image a channel."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim not in (2, 3) or not picture.size:
            raise UnreadableImage(
                f"an image array must be uint8 (height, width, channels), not {picture.dtype} {picture.shape}. "
                "For a preprocessed batch, use Predictor.run."
            )
        pixels = np.atleast_3d(picture)  # [height, width, channels]
        given_channels = pixels.shape[2]
        if channels != 3 and given_channels == channels:
            return [Image.fromarray(pixels[..., channel]) for channel in range(channels)]
        if given_channels > 4:
            raise UnreadableImage(f"an image array of shape {picture.shape} must have its {channels} channels last.")
        picture = Image.fromarray(pixels[..., 0] if given_channels == 1 else pixels)
    if channels not in (1, 3):
        raise ZooError(f"the model takes {channels} channels. Give it uint8 arrays of (height, width, {channels}).")
    image = read_image(picture)
    return [image if channels == 3 else image.convert("L")]


def stack_planes(planes: list[Image.Image]) -> Array:
    return np.dstack([np.asarray(plane) for plane in planes])  # uint8 [height, width, channels]


def place_picture(picture_size: tuple[int, int], size: Pair, preprocessing: Preprocessing) -> Frame:
    """Where a picture of (width, height), as Pillow orders them, lies in an input of (height, width)."""
    height, width = size
    if preprocessing.resize in ("stretch", "keep_aspect"):
        return Frame(picture_size, 0, 0, width, height)
    if preprocessing.resize == "letterbox":
        return _fit_inside(picture_size, size, preprocessing)
    return _crop_centre(picture_size, size, preprocessing)


def _fit_inside(picture_size: tuple[int, int], size: Pair, preprocessing: Preprocessing) -> Frame:
    picture_width, picture_height = picture_size
    height, width = size
    factor = min(width / picture_width, height / picture_height)
    if preprocessing.letterbox_align == "top_left":
        return Frame(picture_size, 0, 0, max(1, int(picture_width * factor)), max(1, int(picture_height * factor)))
    columns = max(1, round(picture_width * factor))
    rows = max(1, round(picture_height * factor))
    return Frame(picture_size, (width - columns) // 2, (height - rows) // 2, columns, rows)


def _crop_centre(picture_size: tuple[int, int], size: Pair, preprocessing: Preprocessing) -> Frame:
    """The rounding follows timm, whose published accuracy and logits depend on it."""
    picture_width, picture_height = picture_size
    height, width = size
    rows = math.floor(height / preprocessing.crop_fraction)
    columns = math.floor(width / preprocessing.crop_fraction)
    to_pixels = int if rows == columns and preprocessing.crop_rounding != "paddle" else round
    # One side of the picture fits, and the other grows to keep its shape.
    if picture_width * rows <= picture_height * columns:
        rows = to_pixels(columns * picture_height / picture_width)
    else:
        columns = to_pixels(rows * picture_width / picture_height)
    to_offset = round if preprocessing.crop_rounding == "even" else math.floor
    return Frame(picture_size, -to_offset((columns - width) / 2), -to_offset((rows - height) / 2), columns, rows)


def resize(image: Image.Image, size: Pair, preprocessing: Preprocessing) -> Image.Image:
    """The image stretched, letterboxed or cropped to (height, width)."""
    frame = place_picture(image.size, size, preprocessing)
    rows, columns = int(frame.height), int(frame.width)
    if (rows, columns) == size:
        return resample(image, size, preprocessing)
    if preprocessing.resize == "letterbox":
        return paste_on_grey(image, size, frame, preprocessing)

    height, width = size
    left, top = -int(frame.left), -int(frame.top)  # of the crop, in the resized picture
    right, bottom = left + width, top + height
    if rows * columns <= _MAX_ASPECT * height * width:
        return resample(image, (rows, columns), preprocessing).crop((left, top, right, bottom))
    scale_x, scale_y = image.width / columns, image.height / rows
    region = (left * scale_x, top * scale_y, min(right * scale_x, image.width), min(bottom * scale_y, image.height))
    return resample(image, size, preprocessing, region)


def paste_on_grey(image: Image.Image, size: Pair, frame: Frame, preprocessing: Preprocessing) -> Image.Image:
    height, width = size
    canvas = Image.new(image.mode, (width, height), (preprocessing.letterbox_grey,) * len(image.getbands()))
    resized = resample(image, (int(frame.height), int(frame.width)), preprocessing)
    canvas.paste(resized, (int(frame.left), int(frame.top)))
    return canvas


def resample(image: Image.Image, size: Pair, preprocessing: Preprocessing, region: Region | None = None) -> Image.Image:
    """The image, or a region of it, stretched to (height, width)."""
    height, width = size
    method = Image.Resampling[preprocessing.interpolation.upper()]
    if preprocessing.antialias:
        return image.resize((width, height), method, region)
    return image.transform((width, height), Image.Transform.EXTENT, region or (0, 0, *image.size), method)


def normalize(pixels: Array, preprocessing: Preprocessing) -> Array:
    """Pixels from 0 to 255, channels last, as float32 inputs."""
    if preprocessing.channel_order == "bgr":
        pixels = pixels[..., ::-1]
    mean, std = np.array(preprocessing.mean), np.array(preprocessing.std)  # [channels], or [1] for all
    values = pixels.astype(np.float32)
    line = values.shape[-2:]  # NumPy is several times faster along a whole line than along three channels
    values *= np.full(line, preprocessing.scale / std, np.float32)
    values -= np.full(line, mean / std, np.float32)
    return values

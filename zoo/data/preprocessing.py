"""From a picture to a model's input, as its Preprocessing says."""

import math

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.images import Picture, UnreadableImage, read_image
from zoo.graph.ops import Pair
from zoo.graph.spec import ModelSpec, Preprocessing

# A picture thinner than this is cropped as it is resized; resizing all of it first would take unbounded memory.
_MAX_ASPECT = 32
_GREY = 128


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
        corners = boxes.reshape(-1, 2, 2) * (self.width, self.height) + (self.left, self.top)
        return np.sort(corners, 1).reshape(-1, 4)

    def recover(self, boxes: Array) -> Array:
        """Corners in the input's pixels, to fractions of the picture, clipped to it."""
        corners = (boxes.reshape(-1, 2, 2) - (self.left, self.top)) / (self.width, self.height)
        return np.clip(corners, 0, 1).reshape(-1, 4)


def preprocess(picture: Picture, spec: ModelSpec) -> Array:
    """One input, float32, with channels last."""
    return framed(picture, spec)[0]


def framed(picture: Picture, spec: ModelSpec) -> tuple[Array, Frame]:
    images, how = load(picture, spec.in_channels), spec.preprocessing
    pixels = np.dstack([np.asarray(resize(image, spec.input_size, how)) for image in images])
    return normalize(pixels, how), frame(images[0].size, spec.input_size, how)


def load(picture: Picture, channels: int) -> list[Image.Image]:
    """The picture with this many channels: one RGB image, or else one grey image a channel."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim not in (2, 3) or not picture.size:
            raise UnreadableImage(
                f"an image array must be uint8 (height, width, channels), not {picture.dtype} {picture.shape}. "
                "For a preprocessed batch, use Predictor.run."
            )
        pixels = np.atleast_3d(picture)
        if pixels.shape[2] == channels != 3:
            return [Image.fromarray(pixels[..., channel]) for channel in range(channels)]
        if pixels.shape[2] > 4:
            raise UnreadableImage(f"an image array of shape {picture.shape} must have its {channels} channels last.")
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if channels not in (1, 3):
        raise ZooError(f"the model takes {channels} channels. Give it uint8 arrays of (height, width, {channels}).")
    image = read_image(picture)
    return [image if channels == 3 else image.convert("L")]


def frame(picture_size: tuple[int, int], size: Pair, how: Preprocessing) -> Frame:
    (across, down), (height, width) = picture_size, size
    if how.resize == "stretch":
        return Frame(picture_size, 0, 0, width, height)
    if how.resize == "letterbox":
        factor = min(width / across, height / down)
        columns, rows = max(1, round(across * factor)), max(1, round(down * factor))
        return Frame(picture_size, (width - columns) // 2, (height - rows) // 2, columns, rows)
    # The rounding follows timm, whose published accuracy and logits depend on it.
    rows, columns = (math.floor(side / how.crop_fraction) for side in size)
    whole = int if rows == columns else round
    if across * rows <= down * columns:
        rows = whole(columns * down / across)
    else:
        columns = whole(rows * across / down)
    return Frame(picture_size, -round((columns - width) / 2), -round((rows - height) / 2), columns, rows)


def resize(image: Image.Image, size: Pair, how: Preprocessing) -> Image.Image:
    (height, width), where = size, frame(image.size, size, how)
    left, top, columns, rows = map(int, (where.left, where.top, where.width, where.height))
    if (rows, columns) == size:
        return resample(image, size, how)
    if how.resize == "letterbox":
        return on_grey(image, size, where, how)
    box = -left, -top, width - left, height - top
    if rows * columns <= _MAX_ASPECT * height * width:
        return resample(image, (rows, columns), how).crop(box)
    across, down = image.width / columns, image.height / rows
    part = box[0] * across, box[1] * down, min(box[2] * across, image.width), min(box[3] * down, image.height)
    return resample(image, size, how, part)


def on_grey(image: Image.Image, size: Pair, where: Frame, how: Preprocessing) -> Image.Image:
    canvas = Image.new(image.mode, size[::-1], (_GREY,) * len(image.getbands()))
    canvas.paste(resample(image, (int(where.height), int(where.width)), how), (int(where.left), int(where.top)))
    return canvas


def resample(
    image: Image.Image, size: Pair, how: Preprocessing, part: tuple[float, float, float, float] | None = None
) -> Image.Image:
    method = Image.Resampling[how.interpolation.upper()]
    if how.antialias:
        return image.resize(size[::-1], method, part)
    return image.transform(size[::-1], Image.Transform.EXTENT, part or (0, 0, *image.size), method)


def normalize(pixels: Array, how: Preprocessing) -> Array:
    """Pixels from 0 to 255, channels last, as float32 inputs."""
    values = (pixels[..., ::-1] if how.channel_order == "bgr" else pixels).astype(np.float32)
    mean, std = np.array(how.mean), np.array(how.std)
    values *= (how.scale / std).astype(np.float32)
    values -= (mean / std).astype(np.float32)
    return values

"""From a picture to a model's input, as its Preprocessing says."""

import math

import numpy as np
from PIL import Image

from zoo.data.images import Picture, UnreadableImage, read_image
from zoo.errors import ZooError
from zoo.graph.arrays import Array
from zoo.graph.ops import Pair
from zoo.spec import ModelSpec, Preprocessing

# A picture thinner than this is cropped as it is resized; resizing all of it first would take unbounded memory.
_MAX_ASPECT = 32


def preprocess(picture: Picture, spec: ModelSpec) -> Array:
    """One input, float32, with channels last."""
    planes = [resize(image, spec.input_size, spec.preprocessing) for image in load(picture, spec.in_channels)]
    return normalize(np.dstack([np.asarray(plane) for plane in planes]), spec.preprocessing)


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


def resize(image: Image.Image, size: Pair, how: Preprocessing) -> Image.Image:
    height, width = size
    method = Image.Resampling[how.interpolation.upper()]
    if how.resize == "stretch":
        return image.resize((width, height), method)
    # The rounding follows timm, whose published accuracy and logits depend on it.
    rows, columns = (math.floor(side / how.crop_fraction) for side in size)
    whole = int if rows == columns else round
    if image.width * rows <= image.height * columns:
        rows = whole(columns * image.height / image.width)
    else:
        columns = whole(rows * image.width / image.height)
    top, left = round((rows - height) / 2), round((columns - width) / 2)
    box = left, top, left + width, top + height
    if rows * columns <= _MAX_ASPECT * height * width:
        return image.resize((columns, rows), method).crop(box)
    across, down = image.width / columns, image.height / rows
    source = left * across, top * down, min(box[2] * across, image.width), min(box[3] * down, image.height)
    return image.resize((width, height), method, source)


def normalize(pixels: Array, how: Preprocessing) -> Array:
    """Pixels from 0 to 255, channels last, as float32 inputs."""
    values = (pixels[..., ::-1] if how.channel_order == "bgr" else pixels).astype(np.float32)
    mean, std = np.array(how.mean), np.array(how.std)
    values *= (how.scale / std).astype(np.float32)
    values -= (mean / std).astype(np.float32)
    return values

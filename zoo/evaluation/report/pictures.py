"""Small copies of a data set's pictures, to put inside a page."""

import base64
import io
import os
from collections.abc import Iterable

import numpy as np
from attrs import frozen
from PIL import Image, ImageOps

from zoo.base.arrays import Array
from zoo.data.dataset import Dataset
from zoo.data.images import Picture
from zoo.data.preprocessing import Frame, Region, load
from zoo.inference.skipping import name_example

_JPEG_QUALITY = 80
_HEAT_OPACITY = 0.55
_UNSEEN_OPACITY = 0.75  # of the white over what the model did not see


@frozen
class Embedded:
    uri: str
    width: int
    height: int


def name_pictures(dataset: Dataset, numbers: Iterable[int]) -> list[str]:
    """Their paths, from the last folder that holds all of the data set."""
    names = [name_example(dataset, number) for number in numbers]
    folders = {os.path.dirname(os.path.abspath(path)) if path else "" for path in dataset.paths()}
    try:
        root = os.path.commonpath(list(folders))
    except ValueError:  # some pictures are no files, or they lie on several drives
        return names
    return [os.path.relpath(name, os.path.dirname(root)) for name in names] if root else names


def thumbnail(picture: Picture, channels: int, side: int) -> Image.Image:
    """In RGB, with this longer side. Of an array with other channels than a picture's, it shows the first."""
    planes = load(picture, channels if channels != 1 else 3)
    image = planes[0].convert("RGB")
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.BICUBIC)


def with_heat(image: Image.Image, heat: Array, covered: Region, frame: Frame) -> Image.Image:
    """A heat map over a grey copy of the picture. The map has numbers from 0 to 1, and covers a region of the input."""
    from matplotlib import colormaps
    from scipy.ndimage import map_coordinates

    left, top, right, bottom = covered
    # The centre of each pixel, in the input's pixels and then as a share of the covered region.
    across = (frame.left + (np.arange(image.width) + 0.5) / image.width * frame.width - left) / (right - left)
    down = (frame.top + (np.arange(image.height) + 0.5) / image.height * frame.height - top) / (bottom - top)
    rows, columns = heat.shape
    cells = np.meshgrid(down * rows - 0.5, across * columns - 0.5, indexing="ij")
    levels = map_coordinates(heat, cells, order=1, mode="nearest")  # (height, width)
    colours = Image.fromarray(colormaps["inferno"](levels, bytes=True)[..., :3])
    grey = ImageOps.grayscale(image).convert("RGB")
    unseen = Image.blend(grey, Image.new("RGB", image.size, "white"), _UNSEEN_OPACITY)
    is_seen = np.outer((down >= 0) & (down <= 1), (across >= 0) & (across <= 1))
    return Image.composite(Image.blend(grey, colours, _HEAT_OPACITY), unseen, Image.fromarray(is_seen))


def embed(image: Image.Image) -> Embedded:
    file = io.BytesIO()
    Image.fromarray(np.asarray(image)).save(file, "JPEG", quality=_JPEG_QUALITY, optimize=True)  # less its metadata
    return Embedded(f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}", *image.size)

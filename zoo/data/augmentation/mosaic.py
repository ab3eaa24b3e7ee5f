"""Mosaic (Bochkovskiy et al., 2020, https://arxiv.org/abs/2004.10934): four pictures that meet in one point."""

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.base.arrays import Array
from zoo.data.augmentation.geometry import Geometry
from zoo.data.dataset import Example
from zoo.data.preprocessing import Frame, load, place_picture, resample, stack_planes
from zoo.graph.ops import Pair
from zoo.graph.spec import ModelSpec

PICTURES = 4
_SCALES = (0.5, 1.5)  # of the size that a picture has in inference; those of YOLOX's small models
LARGEST_SCALE = max(_SCALES)
_MIDDLE = (0.25, 0.75)  # of the input, where they meet


@frozen
class Mosaic:
    """Its three numbers are uniform from 0 to 1."""

    x: float
    y: float
    scale: float

    def compose(self, examples: Sequence[Example], geometry: Geometry, spec: ModelSpec, size: Pair) -> Example:
        """One example of the input's size. They go top left, top right, bottom left and bottom right."""
        height, width = size
        canvas = np.full((height, width, spec.in_channels), spec.preprocessing.letterbox_grey, np.uint8)
        x, y = round(_between(_MIDDLE, self.x) * width), round(_between(_MIDDLE, self.y) * height)
        scale = _between(_SCALES, self.scale)
        frames = []
        for place, example in enumerate(examples):
            planes = load(example.picture, spec.in_channels)
            usual = place_picture(planes[0].size, size, spec.preprocessing)
            columns, rows = math.ceil(usual.width * scale), math.ceil(usual.height * scale)
            is_below, is_right = divmod(place, 2)
            frame = Frame(planes[0].size, x if is_right else x - columns, y if is_below else y - rows, columns, rows)
            frames.append(frame)
            _paste(canvas, planes, frame, spec)
        return Example(canvas, geometry.join([example.target for example in examples], frames, (width, height)))


def _between(bounds: tuple[float, float], draw: float) -> float:
    low, high = bounds
    return low + (high - low) * draw


def _paste(canvas: Array, planes: Sequence[Image.Image], frame: Frame, spec: ModelSpec) -> None:
    """Only the part that shows is resized."""
    height, width, _ = canvas.shape
    shown = np.clip(frame.place(np.array([0, 0, 1, 1])), 0, (width, height, width, height))  # (1, 4)
    left, top, right, bottom = shown[0].astype(int).tolist()
    if right > left and bottom > top:
        region = tuple((frame.recover(shown)[0] * np.tile(frame.picture_size, 2)).tolist())
        resized = [resample(plane, (bottom - top, right - left), spec.preprocessing, region) for plane in planes]
        canvas[top:bottom, left:right] = stack_planes(resized)

"""Random crops and flips. The random numbers are handed in, so that a step's batch is the same wherever it is made."""

import math
from typing import Literal

import numpy as np
from attrs import field, frozen
from PIL import Image

from zoo.data.images import Picture
from zoo.data.preprocessing import load, normalize, resize
from zoo.graph.arrays import Array
from zoo.schema import within
from zoo.spec import ModelSpec

DRAWS = 5  # uniform numbers that one picture needs


@frozen
class Augmentation:
    """`resized` takes a random part, of `min_area` or more. `shift` moves the picture by up to `max_shift` pixels."""

    crop: Literal["resized", "shift", "none"] = "resized"
    min_area: float = field(default=0.35, validator=within(0.01, 1))
    max_shift: int = field(default=4, validator=within(0, 1024))
    flip: bool = True

    def apply(self, picture: Picture, spec: ModelSpec, draws: Array) -> Array:
        """One input, float32, with channels last."""
        images, how = load(picture, spec.in_channels), spec.preprocessing
        height, width = spec.input_size
        if self.crop == "resized":
            box = self._box(*images[0].size, width / height, draws)
            planes = [
                image.resize((width, height), Image.Resampling[how.interpolation.upper()], box) for image in images
            ]
        else:
            planes = [resize(image, spec.input_size, how) for image in images]
        values = normalize(np.dstack([np.asarray(plane) for plane in planes]), how)
        if self.crop == "shift":
            margin = self.max_shift
            canvas = np.zeros((height + 2 * margin, width + 2 * margin, values.shape[2]), np.float32)
            canvas[margin : margin + height, margin : margin + width] = values
            top, left = (int(draw * (2 * margin + 1)) for draw in draws[:2])
            values = canvas[top : top + height, left : left + width]
        return values[:, ::-1] if self.flip and draws[4] < 0.5 else values

    def _box(self, width: int, height: int, aspect: float, draws: Array) -> tuple[float, float, float, float]:
        area = width * height * (self.min_area + (1 - self.min_area) * draws[2])
        aspect *= (4 / 3) ** (2 * draws[3] - 1)
        across, down = math.sqrt(area * aspect), math.sqrt(area / aspect)
        shrink = min(1, width / across, height / down)
        across, down = min(across * shrink, width), min(down * shrink, height)
        left, top = draws[0] * (width - across), draws[1] * (height - down)
        return left, top, min(left + across, width), min(top + down, height)

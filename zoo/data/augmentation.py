"""Random crops, flips and colours. The random numbers are handed in, so a step's batch is the same everywhere."""

import math
from typing import Literal

import numpy as np
from attrs import evolve, field, frozen
from PIL import Image
from PIL.ImageEnhance import Brightness, Color, Contrast

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.data.images import Picture
from zoo.data.preprocessing import Frame, frame, load, normalize, on_grey, resample, resize
from zoo.graph.adapt import with_size
from zoo.graph.ops import Pair
from zoo.graph.spec import ModelSpec, Preprocessing

DRAWS, COLOUR_DRAWS = 5, 4  # uniform numbers that one picture needs


@frozen
class Augmentation:
    """`resized` takes a random part, of `min_area` or more. `shift` moves the picture by up to `max_shift` pixels.

    Brightness, contrast and saturation change by up to `color_jitter` of themselves, and hue by a tenth of that.
    Each step draws one of `scales` for its input size. `mixup` is the alpha of the Beta distribution of its shares.
    """

    crop: Literal["resized", "shift", "none"] = "resized"
    min_area: float = field(default=0.35, validator=within(0.01, 1))
    max_shift: int = field(default=4, validator=within(0, 1024))
    flip: bool = True
    color_jitter: float = field(default=0.0, validator=within(0, 1))
    scales: tuple[float, ...] = field(default=(), validator=within(0.1, 4))
    mixup: float = field(default=0.0, validator=within(0))
    mixup_off_steps: int | float = field(default=0, validator=within(0))  # the last ones; below 1, a share of the run

    def __attrs_post_init__(self) -> None:
        if self.mixup_off_steps >= 1 and self.mixup_off_steps % 1:
            raise ZooError("mixup_off_steps is whole steps, or a share of the run below 1.")

    def mixes(self, step: int, steps: int) -> bool:
        """Whether mixup applies at this step of a run of `steps`."""
        off_steps = round(self.mixup_off_steps * steps) if self.mixup_off_steps < 1 else self.mixup_off_steps
        return self.mixup > 0 and step < steps - off_steps

    def input_sizes(self, spec: ModelSpec) -> list[Pair]:
        """The sizes among which a step draws: the model's own times each scale, in whole cells of its coarsest map."""
        if not self.scales:
            return [spec.input_size]
        if spec.graph.fixed_size:
            raise ZooError(f"the weights of {spec.name} fix its input size. Leave out scales.")
        cell = max(1, round(max(spec.graph.strides.values())))
        sizes = [[max(1, round(side * scale / cell)) * cell for side in spec.input_size] for scale in self.scales]
        return [with_size(spec, (height, width)).input_size for height, width in sizes]

    def apply(self, picture: Picture, spec: ModelSpec, size: Pair, draws: Array) -> tuple[Array, Frame]:
        """One input of this size, float32, with channels last; and where the picture lies in it."""
        images, how, (height, width) = load(picture, spec.in_channels), spec.preprocessing, size
        planes, where = self._resized(images, size, how, draws)
        values = normalize(np.dstack([np.asarray(self._recoloured(each, draws[DRAWS:])) for each in planes]), how)
        if self.crop == "shift":
            margin = self.max_shift
            canvas = np.zeros((height + 2 * margin, width + 2 * margin, values.shape[2]), np.float32)
            canvas[margin : margin + height, margin : margin + width] = values
            top, left = (int(draw * (2 * margin + 1)) for draw in draws[:2])
            values = canvas[top : top + height, left : left + width]
            where = evolve(where, left=where.left + margin - left, top=where.top + margin - top)
        if self.flip and draws[4] < 0.5:
            return values[:, ::-1], evolve(where, left=width - where.left, width=-where.width)
        return values, where

    def _resized(
        self, images: list[Image.Image], size: Pair, how: Preprocessing, draws: Array
    ) -> tuple[list[Image.Image], Frame]:
        across, down = whole = images[0].size
        if self.crop != "resized":
            return [resize(image, size, how) for image in images], frame(whole, size, how)
        left, top, right, bottom = self._box(
            *whole, size[1] / size[0] if how.resize == "crop" else across / down, draws
        )
        inner = Frame(whole, 0, 0, size[1], size[0])
        if how.resize == "letterbox":
            inner = frame((math.ceil(right - left), math.ceil(bottom - top)), size, how)
        x, y = inner.width / (right - left), inner.height / (bottom - top)
        where = Frame(whole, inner.left - left * x, inner.top - top * y, across * x, down * y)
        if how.resize != "letterbox":
            return [resample(image, size, how, (left, top, right, bottom)) for image in images], where
        where = Frame(whole, *(round(side) for side in (where.left, where.top, where.width, where.height)))
        return [on_grey(image, size, where, how) for image in images], where

    def _recoloured(self, image: Image.Image, draws: Array) -> Image.Image:
        if not self.color_jitter:
            return image
        *changes, turn = (2 * draws - 1) * self.color_jitter
        for kind, change in zip((Brightness, Contrast, Color), changes, strict=True):
            image = kind(image).enhance(1 + change)
        if image.mode != "RGB":
            return image
        hue, *rest = image.convert("HSV").split()
        hue = hue.point([(value + round(25.6 * turn)) % 256 for value in range(256)])
        return Image.merge("HSV", (hue, *rest)).convert("RGB")

    def _box(self, width: int, height: int, aspect: float, draws: Array) -> tuple[float, float, float, float]:
        area = width * height * (self.min_area + (1 - self.min_area) * draws[2])
        aspect *= (4 / 3) ** (2 * draws[3] - 1)
        across, down = math.sqrt(area * aspect), math.sqrt(area / aspect)
        shrink = min(1, width / across, height / down)
        across, down = min(across * shrink, width), min(down * shrink, height)
        left, top = draws[0] * (width - across), draws[1] * (height - down)
        return left, top, min(left + across, width), min(top + down, height)

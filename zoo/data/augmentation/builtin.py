"""Our own augmentation. The random numbers are handed in, so a step's batch is the same everywhere."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from attrs import evolve, field, frozen
from PIL import Image
from PIL.ImageEnhance import Brightness, Color, Contrast

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.versions import added_field
from zoo.data.augmentation.geometry import Geometry
from zoo.data.augmentation.mosaic import LARGEST_SCALE
from zoo.data.augmentation.rand_augment import DRAWS_AN_OP, MOST_MAGNITUDE, draw_ops
from zoo.data.augmentation.warps import Warp, rotate
from zoo.data.dataset import Example
from zoo.data.preprocessing import (
    Frame,
    Region,
    load,
    normalize,
    paste_on_grey,
    place_picture,
    resample,
    resize,
    stack_planes,
)
from zoo.graph.adapt import with_size
from zoo.graph.ops import Pair
from zoo.graph.spec import ModelSpec, Preprocessing

# The uniform numbers that one picture needs. Stored runs pin their order.
DRAWS = 5  # two for the crop's place, then its area, its aspect, and the flip
COLOUR_DRAWS = 4  # after those: brightness, contrast, saturation and hue
_TURN_DRAWS = 2  # after those: the vertical flip and the rotation. RandAugment's come last

_USUAL_MAGNITUDE = 9
_HEADROOM = 1.5  # a picture that is resized twice to about the same size comes out blurred

# The fields of an Augmentation that apply to what a user's transform returns. It takes the place of the others.
AFTER_TRANSFORM = ("scales", "mixup", "cutmix", "mixup_off_steps")


@frozen(eq=False)
class Augmented:
    image: Array  # the model's input, float32, with channels last
    target: Array
    frame: Frame  # where the picture that the target describes lies in the input


@frozen
class Augmentation:
    """How training changes each picture at random.

    Attributes:
        scales: Factors on the input size, of which each step draws one. A model of fixed size refuses them.
        mosaic: The share of the inputs that are four pictures around one point, each at 0.5 to 1.5 times its usual
            size. Those are not cropped. For detectors and segmenters only.
        crop: `resized` takes a random part, `shift` moves the picture, and `none` preprocesses as for inference.
        min_area: The least share of the picture that `resized` takes.
        window: Shrinks the inputs to about this side, and the part that `resized` takes with them, so that things keep
            their usual size. A model of fixed size sees whole inputs.
        max_shift: The most pixels by which `shift` moves the picture.
        color_jitter: The most that brightness, contrast and saturation change, as a share of themselves. Hue turns by
            up to a tenth of that.
        rand_augment: How many ops of RandAugment each picture gets; 2 is usual. The 14 ops and their ranges are
            torchvision's.
        rand_augment_magnitude: Their strength, from 0 to 30.
        rotation: The most degrees that a picture turns either way, up to 180.
        flip: Whether half of the pictures are mirrored left to right.
        vertical_flip: Whether half are mirrored top to bottom, as suits aerial and microscope pictures.
        mixup: Blends two pictures and their targets. It is the alpha of the Beta distribution of their shares.
        cutmix: Pastes a rectangle of one picture into another, and shares the targets by area. It is an alpha too; 1 is
            usual. With `mixup` as well, each step draws one of the two.
        mixup_off_steps: The number of last steps without mosaic, mixup and CutMix. Below 1, it is that share of the
            run.
    """

    crop: Literal["resized", "shift", "none"] = "resized"
    min_area: float = field(default=0.35, validator=within(0.01, 1))
    max_shift: int = field(default=4, validator=within(0, 1024))
    flip: bool = True
    color_jitter: float = field(default=0.0, validator=within(0, 1))
    scales: tuple[float, ...] = field(default=(), validator=within(0.1, 4))
    mixup: float = field(default=0.0, validator=within(0))
    mixup_off_steps: int | float = field(default=0, validator=within(0))
    cutmix: float = added_field(version=2, default=0.0, validator=within(0))
    rand_augment: int = added_field(version=2, default=0, validator=within(0, 16))
    rand_augment_magnitude: int = added_field(version=2, default=_USUAL_MAGNITUDE, validator=within(0, MOST_MAGNITUDE))
    rotation: float = added_field(version=2, default=0.0, validator=within(0, 180))
    vertical_flip: bool = added_field(version=2, default=False)
    mosaic: float = added_field(version=2, default=0.0, validator=within(0, 1))
    window: int | None = added_field(version=2, default=None, validator=within(32, 2**15))

    def __attrs_post_init__(self) -> None:
        if self.mixup_off_steps >= 1 and self.mixup_off_steps % 1:
            raise ZooError("mixup_off_steps is whole steps, or a share of the run below 1.")
        if self.rand_augment_magnitude != _USUAL_MAGNITUDE and not self.rand_augment:
            raise ZooError("rand_augment_magnitude does nothing alone. Set rand_augment, the number of ops, such as 2.")

    def check_targets(self, geometry: Geometry) -> None:
        if (self.mixup or self.cutmix) and not geometry.BLENDS:
            raise ZooError(
                "mixup and cutmix blend two labels, and a pixel has one class. Leave them out, or use mosaic."
            )
        if self.window and self.crop != "resized":
            raise ZooError(f"window is a part of the picture, which `crop: {self.crop}` does not take. Leave one out.")
        if self.cutmix and geometry.IS_PLACED:
            raise ZooError(
                "cutmix shares a label between two whole pictures, and this task's targets say where things are. "
                "Leave it out, or use mixup."
            )
        if self.mosaic and not geometry.IS_PLACED:
            raise ZooError(
                "mosaic puts four pictures side by side, and this task's target is for one whole picture. "
                "Leave it out, or use cutmix."
            )

    @property
    def is_idle(self) -> bool:
        """Whether it leaves every input as it is for a prediction."""
        only_beside_others = {name: getattr(self, name) for name in ("min_area", "max_shift", "mixup_off_steps")}
        return self == Augmentation(crop="none", flip=False, **only_beside_others)

    @property
    def later_draws(self) -> int:
        """How many numbers a picture needs after its DRAWS and COLOUR_DRAWS."""
        return _TURN_DRAWS + DRAWS_AN_OP * self.rand_augment

    def mixes(self, step: int, steps: int) -> bool:
        """Whether mixup, CutMix and mosaic may apply at this step of a run of `steps`."""
        off_steps = round(self.mixup_off_steps * steps) if self.mixup_off_steps < 1 else self.mixup_off_steps
        return step < steps - off_steps

    def input_sizes(self, spec: ModelSpec) -> list[Pair]:
        """The sizes among which a step draws: the model's own times each scale, in whole cells of its coarsest map."""
        shrink = self._window_share(spec)
        if not self.scales and shrink == 1:
            return [spec.input_size]
        if spec.graph.fixed_size:
            raise ZooError(f"the weights of {spec.name} fix its input size. Leave out scales.")
        cell = max(1, round(max(spec.graph.strides.values())))
        sizes = []
        for scale in self.scales or (1,):
            height, width = (max(1, round(side * shrink * scale / cell)) * cell for side in spec.input_size)
            sizes.append(with_size(spec, (height, width)).input_size)
        return sizes

    def _window_share(self, spec: ModelSpec) -> float:
        """Of the input's side. A model whose size is fixed sees all of it.

        The window holds the widest conv, whose outer taps would else meet only padding until inference.
        """
        if self.window is None or spec.graph.fixed_size:
            return 1
        return min(1, max(self.window, spec.graph.widest_conv) / math.sqrt(math.prod(spec.input_size)))

    def _area_share(self, spec: ModelSpec) -> float:
        """Of the picture, for the largest region. A window shows things on average as large as in inference."""
        return min(1, self._window_share(spec) ** 2 * 2 / (1 + self.min_area))

    def needed_scale(self, spec: ModelSpec, sizes: Sequence[Pair], picture_size: tuple[int, int]) -> float:
        """The least scale that loses no detail of a picture of (width, height), in such steps or in inference."""

        def scale_of_whole(size: Pair) -> float:
            frame = place_picture(picture_size, size, spec.preprocessing)
            return max(frame.width / picture_size[0], frame.height / picture_size[1])

        def scale_of_smallest_region(size: Pair, aspect_draw: float) -> float:
            left, top, right, bottom = self._draw_region(picture_size, size, spec, [0, 0, 0, aspect_draw])
            height, width = size
            return max(width / (right - left), height / (bottom - top))

        scales = [scale_of_whole(size) * _HEADROOM for size in (spec.input_size, *sizes)]
        if self.mosaic:
            scales += [scale_of_whole(size) * LARGEST_SCALE for size in sizes]
        if self.crop == "resized":
            scales += [scale_of_smallest_region(size, draw) for size in sizes for draw in (0, 1)]
        return max(scales)

    def apply(self, example: Example, geometry: Geometry, spec: ModelSpec, size: Pair, draws: Array) -> Augmented:
        """The example as an input of this size."""
        *crop_draws, flip_draw = draws[:DRAWS]
        colour_draws, later_draws = draws[DRAWS : DRAWS + COLOUR_DRAWS], draws[DRAWS + COLOUR_DRAWS :]
        vertical_flip_draw, rotation_draw = later_draws[:_TURN_DRAWS]
        preprocessing = spec.preprocessing
        planes = load(example.picture, spec.in_channels)
        picture_size = planes[0].size

        if self.crop == "resized":
            region = self._draw_region(picture_size, size, spec, crop_draws)
            planes, frame = _resize_region(planes, region, size, preprocessing)
        else:
            planes = [resize(plane, size, preprocessing) for plane in planes]
            frame = place_picture(picture_size, size, preprocessing)
        if self.color_jitter:
            planes = [self._jitter_colours(plane, colour_draws) for plane in planes]

        input_size = planes[0].size
        ops = draw_ops(later_draws[_TURN_DRAWS:], self.rand_augment_magnitude, input_size)
        if self.rotation:
            ops.append(rotate((2 * rotation_draw - 1) * self.rotation, input_size))
        for op in ops:
            planes = [op(plane) for plane in planes]
        target = example.target
        if warps := [op for op in ops if isinstance(op, Warp)]:
            target = geometry.warp(target, frame, warps, input_size)
            frame = Frame(input_size, 0, 0, *input_size)

        values = normalize(stack_planes(planes), preprocessing)  # [height, width, channels]
        if self.crop == "shift":
            values, frame = self._shift(values, frame, crop_draws)
        if self.flip and flip_draw < 0.5:
            values, frame = _mirror(values, frame)
        if self.vertical_flip and vertical_flip_draw < 0.5:
            values, frame = _flip_vertically(values, frame)
        return Augmented(values, target, frame)

    def _draw_region(self, picture_size: tuple[int, int], size: Pair, spec: ModelSpec, draws: list[float]) -> Region:
        """A part of the picture. Its aspect is within 4/3 of the one that the model sees when it predicts."""
        left_draw, top_draw, area_draw, aspect_draw = draws
        picture_width, picture_height = picture_size
        input_height, input_width = size
        area = picture_width * picture_height * (self.min_area + (1 - self.min_area) * area_draw)
        area *= self._area_share(spec)
        aspect = input_width / input_height if spec.preprocessing.resize == "crop" else picture_width / picture_height
        aspect *= (4 / 3) ** (2 * aspect_draw - 1)

        width = math.sqrt(area * aspect)
        height = math.sqrt(area / aspect)
        shrink = min(1, picture_width / width, picture_height / height)
        width = min(width * shrink, picture_width)
        height = min(height * shrink, picture_height)

        left = left_draw * (picture_width - width)
        top = top_draw * (picture_height - height)
        return left, top, min(left + width, picture_width), min(top + height, picture_height)

    def _jitter_colours(self, image: Image.Image, draws: Array) -> Image.Image:
        brightness, contrast, saturation, hue_change = (2 * draws - 1) * self.color_jitter
        image = Brightness(image).enhance(1 + brightness)
        image = Contrast(image).enhance(1 + contrast)
        image = Color(image).enhance(1 + saturation)
        if image.mode != "RGB":
            return image
        turn = round(25.6 * hue_change)  # Pillow's circle of hues has 256 steps
        hue, *other_bands = image.convert("HSV").split()
        hue = hue.point([(value + turn) % 256 for value in range(256)])
        return Image.merge("HSV", (hue, *other_bands)).convert("RGB")

    def _shift(self, values: Array, frame: Frame, draws: list[float]) -> tuple[Array, Frame]:
        """Pad with zeros on every side, and cut out a window of the size that it had."""
        top_draw, left_draw, *_ = draws
        height, width, channels = values.shape
        margin = self.max_shift
        padded = np.zeros((height + 2 * margin, width + 2 * margin, channels), np.float32)
        padded[margin : margin + height, margin : margin + width] = values
        top = int(top_draw * (2 * margin + 1))
        left = int(left_draw * (2 * margin + 1))
        window = padded[top : top + height, left : left + width]
        return window, evolve(frame, left=frame.left + margin - left, top=frame.top + margin - top)


def _resize_region(
    planes: list[Image.Image], region: Region, size: Pair, preprocessing: Preprocessing
) -> tuple[list[Image.Image], Frame]:
    """The planes with this region brought to the input's size, and where all of the picture then lies."""
    picture_size = planes[0].size
    if preprocessing.resize != "letterbox":
        height, width = size
        frame = _frame_around(picture_size, region, Frame(picture_size, 0, 0, width, height))
        return [resample(plane, size, preprocessing, region) for plane in planes], frame

    # The bars beside the region show the rest of the picture, as far as there is any.
    left, top, right, bottom = region
    region_frame = place_picture((math.ceil(right - left), math.ceil(bottom - top)), size, preprocessing)
    exact = _frame_around(picture_size, region, region_frame)
    frame = Frame(picture_size, round(exact.left), round(exact.top), round(exact.width), round(exact.height))
    return [paste_on_grey(plane, size, frame, preprocessing) for plane in planes], frame


def _frame_around(picture_size: tuple[int, int], region: Region, region_frame: Frame) -> Frame:
    """Where a picture lies, when a region of it lies in `region_frame`."""
    picture_width, picture_height = picture_size
    left, top, right, bottom = region
    scale_x = region_frame.width / (right - left)
    scale_y = region_frame.height / (bottom - top)
    return Frame(
        picture_size,
        left=region_frame.left - left * scale_x,
        top=region_frame.top - top * scale_y,
        width=picture_width * scale_x,
        height=picture_height * scale_y,
    )


def _mirror(values: Array, frame: Frame) -> tuple[Array, Frame]:
    _, width, _ = values.shape
    return values[:, ::-1], evolve(frame, left=width - frame.left, width=-frame.width)


def _flip_vertically(values: Array, frame: Frame) -> tuple[Array, Frame]:
    height, _, _ = values.shape
    return values[::-1], evolve(frame, top=height - frame.top, height=-frame.height)

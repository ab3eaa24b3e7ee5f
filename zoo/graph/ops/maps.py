"""The ops that move over the rows and columns of a map."""

import math
from typing import ClassVar, Literal

from attrs import field, frozen

from zoo.base import limits
from zoo.base.schema import within
from zoo.graph.ops.base import Op, Pair, ShapeError, cannot_join, only_input, positive, window_side, with_bias
from zoo.graph.values import HE_NORMAL, Init, Param, ValueType, map_type, vector_type

Sides = tuple[int, int, int, int]  # top, bottom, left, right
Padding = Sides | Literal["same"]
NO_PADDING = (0, 0, 0, 0)


def _same_sides(size: int, span: int, stride: int) -> Pair:
    """SAME gives ceil(size / stride) outputs, and puts an odd pixel at the end."""
    outputs = math.ceil(size / stride)
    total = max((outputs - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


@frozen(kw_only=True)
class Window(Op):
    """An op that slides a window over a map."""

    kernel: Pair = field(validator=window_side)
    stride: Pair = field(default=(1, 1), validator=window_side)
    padding: Padding = field(default=NO_PADDING, validator=within(0))

    @property
    def span(self) -> Pair:
        """The rows and columns that one window covers."""
        return self.kernel

    def sides(self, height: int, width: int) -> Sides:
        """The padding for a map of this size."""
        if self.padding != "same":
            return self.padding
        return *_same_sides(height, self.span[0], self.stride[0]), *_same_sides(width, self.span[1], self.stride[1])

    @property
    def pads_like_same(self) -> bool:
        """Whether the padding is that of SAME at every input size."""
        if self.padding == "same":
            return True
        return self.stride == (1, 1) and self.padding == Window(kernel=self.span, padding="same").sides(1, 1)

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = only_input(inputs, "map").shape
        top, bottom, left, right = self.sides(height, width)
        spare_rows = height + top + bottom - self.span[0]
        spare_columns = width + left + right - self.span[1]
        if spare_rows < 0 or spare_columns < 0:
            raise ShapeError(f"has a {self.span[0]}x{self.span[1]} window, but only a {height}x{width} map to read")
        return map_type(channels, spare_rows // self.stride[0] + 1, spare_columns // self.stride[1] + 1)

    def output_stride(self, input_stride: float) -> float:
        return input_stride * self.stride[0]


@frozen(kw_only=True)
class Conv(Window):
    filters: int = field(validator=positive)
    dilation: Pair = field(default=(1, 1), validator=window_side)
    groups: int = field(default=1, validator=positive)
    bias: bool = False
    init: Init = HE_NORMAL

    @property
    def span(self) -> Pair:
        return (self.kernel[0] - 1) * self.dilation[0] + 1, (self.kernel[1] - 1) * self.dilation[1] + 1

    def is_depthwise(self, x: ValueType) -> bool:
        return self.groups > 1 and self.groups == x.channels

    def output(self, *inputs: ValueType) -> ValueType:
        y = super().output(*inputs)
        if y.channels % self.groups or self.filters % self.groups:
            raise ShapeError(f"cannot split {y.channels} channels and {self.filters} filters into {self.groups} groups")
        if max(self.stride) > 1 and max(self.dilation) > 1:
            raise ShapeError("has both a stride and a dilation, which Keras cannot run")
        return y.with_channels(self.filters)

    def params(self, x: ValueType) -> dict[str, Param]:
        return with_bias(Param("conv", (self.filters, x.channels // self.groups, *self.kernel), self.init), self.bias)

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        return math.prod(y.shape) * (x.channels // self.groups) * math.prod(self.kernel)


@frozen(kw_only=True)
class MaxPool(Window):
    """Padding never wins the maximum."""


@frozen(kw_only=True)
class AvgPool(Window):
    """SAME padding is left out of the average. To count zeros around the map, put a Pad before an unpadded pool."""

    def output(self, *inputs: ValueType) -> ValueType:
        if self.padding != NO_PADDING and not self.pads_like_same:
            raise ShapeError("must be unpadded or padded as SAME; to count zeros in the average, pad before it")
        return super().output(*inputs)


@frozen
class GlobalPool(Op):
    """A map to a vector."""

    kind: Literal["average", "max"] = "average"

    def output(self, *inputs: ValueType) -> ValueType:
        return vector_type(only_input(inputs, "map").channels)


@frozen
class Pad(Op):
    """Zeros around a map, and before and after its channels."""

    sides: Sides = field(default=NO_PADDING, validator=within(0))
    channels: Pair = field(default=(0, 0), validator=within(0))

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = only_input(inputs, "map").shape
        top, bottom, left, right = self.sides
        return map_type(channels + sum(self.channels), top + height + bottom, left + width + right)


@frozen
class Upsample(Op):
    """Bilinear sampling uses half-pixel centres."""

    factor: Pair = field(validator=window_side)
    method: Literal["nearest", "bilinear"] = "nearest"

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = only_input(inputs, "map").shape
        return map_type(channels, height * self.factor[0], width * self.factor[1])

    def output_stride(self, input_stride: float) -> float:
        return input_stride / self.factor[0]


@frozen
class Stretch(Op):
    """A map at the height and width of a second one, whatever those are: bilinear, with half-pixel centres."""

    SINCE_VERSION: ClassVar[int] = 2
    MEASURES_LAST_INPUT: ClassVar[bool] = True

    def output(self, *inputs: ValueType) -> ValueType:
        if [x.kind for x in inputs] != ["map", "map"]:
            raise cannot_join(inputs)
        x, like = inputs
        return like.with_channels(x.channels)


@frozen(kw_only=True)
class ConvTranspose(Op):
    """Each pixel adds a scaled kernel to the output, `stride` from its neighbour's. Then `crop` is cut off."""

    SINCE_VERSION: ClassVar[int] = 2

    filters: int = field(validator=positive)
    kernel: Pair = field(validator=window_side)
    stride: Pair = field(default=(1, 1), validator=window_side)
    crop: Sides = field(default=NO_PADDING, validator=within(0))
    bias: bool = False
    init: Init = HE_NORMAL

    def output(self, *inputs: ValueType) -> ValueType:
        _, height, width = only_input(inputs, "map").shape
        if self.kernel[0] < self.stride[0] or self.kernel[1] < self.stride[1]:
            raise ShapeError("has a kernel that is smaller than its stride")
        top, bottom, left, right = self.crop
        rows = (height - 1) * self.stride[0] + self.kernel[0] - top - bottom
        columns = (width - 1) * self.stride[1] + self.kernel[1] - left - right
        if min(rows, columns) < 1:
            raise ShapeError(f"crops all that it makes of a {height}x{width} map")
        return map_type(self.filters, rows, columns)

    def params(self, x: ValueType) -> dict[str, Param]:
        return with_bias(Param("transposed_conv", (self.filters, x.channels, *self.kernel), self.init), self.bias)

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        return math.prod(x.shape) * self.filters * math.prod(self.kernel)

    def output_stride(self, input_stride: float) -> float:
        return input_stride / self.stride[0]


@frozen(kw_only=True)
class Resample(Op):
    """A map at any size. Output row i is read at input row `start[0] + i * step[0]`, and columns likewise.

    `zoo.graph.sampling` says what each method does, and gives the op as two matrices.
    """

    SINCE_VERSION: ClassVar[int] = 2
    FIXES_INPUT_SIZE: ClassVar[bool] = True

    size: Pair = field(validator=within(1, 2**15))
    method: Literal["linear", "cubic", "area"] = "linear"
    start: tuple[float, float] = field(default=(0.0, 0.0), validator=within(-(2**15), 2**15))
    step: tuple[float, float] = field(validator=within(0, 2**15))
    cubic_slope: float = -0.75
    antialias: bool = False  # whether the filter widens with the step, in shrinking
    repeats_edge: bool = True  # or else taps outside the map are left out, and the others count for more

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, "map")
        if max(new * old for new, old in zip(self.size, x.shape[1:], strict=True)) > limits.SAMPLING_WEIGHTS:
            raise ShapeError(f"cannot resample a map as large as {x.shape[1:]} to {self.size}")
        return map_type(x.channels, *self.size)

    def output_stride(self, input_stride: float) -> float:
        return input_stride * self.step[0] or input_stride

"""The ops. Each knows its output, its parameters, its cost and its stride, and nothing of any framework.

Class and field names are stored in model files. A new op sets `SINCE_VERSION`, and a new field is made with
`versions.added_field`, so that a file without either keeps its old format version.
"""

import math
from typing import ClassVar, Literal

from attrs import field, frozen

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.schema import tag_subclasses, within
from zoo.graph.values import (
    HE_NORMAL,
    ONES,
    UNIFORM,
    ZEROS,
    Init,
    Param,
    ValueKind,
    ValueType,
    map_type,
    tokens_type,
    vector_type,
)

Pair = tuple[int, int]
Sides = tuple[int, int, int, int]  # top, bottom, left, right
Padding = Sides | Literal["same"]
NO_PADDING = (0, 0, 0, 0)
Function = Literal[
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "softsign",
    "sigmoid", "tanh", "hard_sigmoid", "hard_swish", "softmax",
]  # fmt: skip

_positive = within(1)
_window_side = within(1, limits.WINDOW)
_KIND_PHRASES = {"vector": "a vector", "tokens": "tokens", "map": "a map"}


class ShapeError(ZooError):
    """An op cannot take the values that it is given."""


@frozen
class Op:
    """The defaults are those of an op that takes one value, keeps its type, and learns nothing."""

    FIXES_INPUT_SIZE: ClassVar[bool] = False  # whether the weights after it follow the height and width before it

    def output(self, *inputs: ValueType) -> ValueType:
        """Raises ShapeError, with a message that continues "layer NAME"."""
        return _only_input(inputs)

    def params(self, x: ValueType) -> dict[str, Param]:
        """The op's tensors by role, given its first input."""
        return {}

    def macs(self, x: ValueType, y: ValueType) -> int:
        """The multiply-accumulates for one example, from its first input and its output. Only products count."""
        return 0

    def output_stride(self, input_stride: float) -> float:
        """How many rows of the image one row of its output map stands for."""
        return input_stride


def _only_input(inputs: tuple[ValueType, ...], *kinds: ValueKind) -> ValueType:
    """The one input, which must be of one of these kinds if any are named."""
    if len(inputs) != 1:
        raise ShapeError(f"takes one input, not {len(inputs)}")
    if kinds and inputs[0].kind not in kinds:
        raise ShapeError(f"takes {' or '.join(_KIND_PHRASES[kind] for kind in kinds)}, not shape {inputs[0].shape}")
    return inputs[0]


def _cannot_join(inputs: tuple[ValueType, ...]) -> ShapeError:
    return ShapeError(f"cannot join shapes {tuple(x.shape for x in inputs)}")


def _with_bias(kernel: Param, bias: bool) -> dict[str, Param]:
    if not bias:
        return {"weight": kernel}
    return {"weight": kernel, "bias": Param("vector", kernel.shape[:1], ZEROS)}


def _same_sides(size: int, span: int, stride: int) -> Pair:
    """SAME gives ceil(size / stride) outputs, and puts an odd pixel at the end."""
    outputs = math.ceil(size / stride)
    total = max((outputs - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


@frozen(kw_only=True)
class Window(Op):
    """An op that slides a window over a map."""

    kernel: Pair = field(validator=_window_side)
    stride: Pair = field(default=(1, 1), validator=_window_side)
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
        channels, height, width = _only_input(inputs, "map").shape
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
    filters: int = field(validator=_positive)
    dilation: Pair = field(default=(1, 1), validator=_window_side)
    groups: int = field(default=1, validator=_positive)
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
        return _with_bias(Param("conv", (self.filters, x.channels // self.groups, *self.kernel), self.init), self.bias)

    def macs(self, x: ValueType, y: ValueType) -> int:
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
        return vector_type(_only_input(inputs, "map").channels)


@frozen
class Dense(Op):
    """Mixes the channels, at each place of a map and for each token."""

    units: int = field(validator=_positive)
    bias: bool = True
    init: Init = UNIFORM

    def output(self, *inputs: ValueType) -> ValueType:
        return _only_input(inputs).with_channels(self.units)

    def params(self, x: ValueType) -> dict[str, Param]:
        return _with_bias(Param("dense", (self.units, x.channels), self.init), self.bias)

    def macs(self, x: ValueType, y: ValueType) -> int:
        return math.prod(y.shape) * x.channels


@frozen
class BatchNorm(Op):
    """Running statistics move to momentum * old + (1 - momentum) * the batch's, with the biased variance."""

    epsilon: float = field(default=1e-5, validator=within(0, 1e-1))
    momentum: float = field(default=0.9, validator=within(0, 1))
    init: Init = ONES

    def output(self, *inputs: ValueType) -> ValueType:
        return _only_input(inputs, "vector", "map")

    def params(self, x: ValueType) -> dict[str, Param]:
        shape = (x.channels,)
        return {
            "weight": Param("vector", shape, self.init),
            "bias": Param("vector", shape, ZEROS),
            "running_mean": Param("statistic", shape, ZEROS),
            "running_var": Param("statistic", shape, ONES),
        }


@frozen
class LayerNorm(Op):
    """Normalizes over the channels alone, with the biased variance."""

    epsilon: float = field(default=1e-6, validator=within(0, 1e-3))  # Paddle takes no more

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (x.channels,), ONES), "bias": Param("vector", (x.channels,), ZEROS)}


@frozen
class LRN(Op):
    """x / (bias + alpha * sum of squares over 2 * radius + 1 channels) ** beta. Alpha is not divided by that count."""

    radius: int = field(validator=_window_side)
    bias: float
    alpha: float
    beta: float

    def output(self, *inputs: ValueType) -> ValueType:
        return _only_input(inputs, "map")


@frozen
class Activation(Op):
    """`slope` belongs to leaky_relu. gelu is exact, hard_sigmoid is relu6(x + 3) / 6, softmax spans channels."""

    function: Function
    slope: float = field(default=0.0, validator=within(0))

    def output(self, *inputs: ValueType) -> ValueType:
        if self.function == "softmax":
            return _only_input(inputs, "vector", "map")
        return _only_input(inputs)


@frozen
class L2Normalize(Op):
    """x / max(|x|, 1e-12), for a vector."""

    def output(self, *inputs: ValueType) -> ValueType:
        return _only_input(inputs, "vector")


@frozen
class Rescale(Op):
    """x * scale + offset, with constants: one for all channels, or one for each."""

    scale: tuple[float, ...]
    offset: tuple[float, ...] = (0.0,)

    def output(self, *inputs: ValueType) -> ValueType:
        x = _only_input(inputs, "vector", "map")
        if not {len(self.scale), len(self.offset)} <= {1, x.channels}:
            raise ShapeError(f"has constants that do not fit {x.channels} channels")
        return x


@frozen
class Dropout(Op):
    """Scales up in training, and does nothing in inference. `whole` drops all of an example: stochastic depth."""

    rate: float = field(validator=within(0, 0.999))
    whole: bool = False


@frozen
class Flatten(Op):
    """A map to a vector, in channel, height, width order."""

    FIXES_INPUT_SIZE: ClassVar[bool] = True

    def output(self, *inputs: ValueType) -> ValueType:
        return vector_type(math.prod(_only_input(inputs, "map").shape))


@frozen
class Expand(Op):
    """A vector to a 1x1 map."""

    def output(self, *inputs: ValueType) -> ValueType:
        return map_type(_only_input(inputs, "vector").channels, 1, 1)


@frozen
class Pad(Op):
    """Zeros around a map, and before and after its channels."""

    sides: Sides = field(default=NO_PADDING, validator=within(0))
    channels: Pair = field(default=(0, 0), validator=within(0))

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = _only_input(inputs, "map").shape
        top, bottom, left, right = self.sides
        return map_type(channels + sum(self.channels), top + height + bottom, left + width + right)


@frozen
class Upsample(Op):
    """Bilinear sampling uses half-pixel centres."""

    factor: Pair = field(validator=_window_side)
    method: Literal["nearest", "bilinear"] = "nearest"

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = _only_input(inputs, "map").shape
        return map_type(channels, height * self.factor[0], width * self.factor[1])

    def output_stride(self, input_stride: float) -> float:
        return input_stride / self.factor[0]


@frozen
class Elementwise(Op):
    """Joins two or more values of one kind. Axes of length 1 are broadcast."""

    def output(self, *inputs: ValueType) -> ValueType:
        if len(inputs) < 2 or len({x.kind for x in inputs}) > 1:
            raise _cannot_join(inputs)
        lengths_by_axis = list(zip(*(x.shape for x in inputs), strict=True))
        if any(len(set(lengths) - {1}) > 1 for lengths in lengths_by_axis):
            raise _cannot_join(inputs)
        return ValueType(inputs[0].kind, tuple(map(max, lengths_by_axis)))


@frozen
class Add(Elementwise):
    pass


@frozen
class Multiply(Elementwise):
    pass


@frozen
class Concat(Op):
    """Joins maps, or vectors, along the channels."""

    def output(self, *inputs: ValueType) -> ValueType:
        alike = len({x.with_channels(0) for x in inputs}) == 1
        if len(inputs) < 2 or not alike or inputs[0].kind == "tokens":
            raise _cannot_join(inputs)
        return inputs[0].with_channels(sum(x.channels for x in inputs))


@frozen
class Bare(Op):
    """Has one tensor, whose canonical name is the layer's own. Weight decay passes it by."""

    init: Init


@frozen
class Scale(Bare):
    """Multiplies each channel of a map."""

    def output(self, *inputs: ValueType) -> ValueType:
        return _only_input(inputs, "map")

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (x.channels,), self.init)}


@frozen
class ClassToken(Bare):
    """A map to tokens, row by row, after a learnt one."""

    FIXES_INPUT_SIZE: ClassVar[bool] = True

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = _only_input(inputs, "map").shape
        return tokens_type(channels, 1 + height * width)

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("table", (1, 1, x.channels), self.init)}


@frozen
class Position(Bare):
    """Adds a learnt vector to each token."""

    def output(self, *inputs: ValueType) -> ValueType:
        return _only_input(inputs, "tokens")

    def params(self, x: ValueType) -> dict[str, Param]:
        channels, length = x.shape
        return {"weight": Param("table", (1, length, channels), self.init)}


@frozen
class Attention(Op):
    """softmax(q k / sqrt(a head's width)) v. A token's channels are its queries, keys and values, each head by head."""

    heads: int = field(validator=_positive)

    def output(self, *inputs: ValueType) -> ValueType:
        channels, length = _only_input(inputs, "tokens").shape
        if channels % (3 * self.heads):
            raise ShapeError(f"cannot split {channels} channels into queries, keys and values of {self.heads} heads")
        limits.check_numbers(self.heads * length**2, "the scores of an attention layer")
        return tokens_type(channels // 3, length)

    def macs(self, x: ValueType, y: ValueType) -> int:
        channels, length = y.shape
        return 2 * channels * length**2  # the scores, and the mix of the values


@frozen
class FirstToken(Op):
    """Tokens to a vector."""

    def output(self, *inputs: ValueType) -> ValueType:
        return vector_type(_only_input(inputs, "tokens").channels)


@frozen
class Grid(Op):
    """Takes a map and the tokens that came from it, and gives those after the first as a map of that shape."""

    def output(self, *inputs: ValueType) -> ValueType:
        patches = _only_input(inputs[:1], "map")
        channels, height, width = patches.shape
        if inputs[1:] != (tokens_type(channels, 1 + height * width),):
            raise _cannot_join(inputs)
        return patches


tag_subclasses(Op, "type", abstract=(Window, Elementwise, Bare))

"""The ops. Each knows its output shape, its parameters and its cost, and nothing of any framework.

Shapes leave out the batch: (channels, height, width) for a map, (channels, length) for tokens and (features,) for a
vector, whatever the layout that a backend runs in. Tokens always run as (batch, length, channels). Class and field
names are stored in model files.
"""

import math
from typing import Literal

from attrs import field, frozen

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.schema import tag_subclasses, within

Shape = tuple[int, ...]
Pair = tuple[int, int]
Sides = tuple[int, int, int, int]  # top, bottom, left, right
Padding = Sides | Literal["same"]
NO_PADDING = (0, 0, 0, 0)
Function = Literal[
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "softsign",
    "sigmoid", "tanh", "hard_sigmoid", "hard_swish", "softmax",
]  # fmt: skip

_positive, _extent = within(1), within(1, limits.WINDOW)


class ShapeError(ZooError):
    """An op cannot take the shapes that it is given."""


@frozen
class Init:
    """How a tensor starts. `value` is the constant, the standard deviation, or a gain on the usual scale."""

    kind: Literal["constant", "normal", "truncated_normal", "he_normal", "uniform"]
    value: float = 1.0


ZEROS, ONES = Init("constant", 0.0), Init("constant", 1.0)
HE_NORMAL, UNIFORM = Init("he_normal"), Init("uniform")


@frozen
class Param:
    shape: Shape
    init: Init
    trainable: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@frozen
class Op:
    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs)

    def params(self, x: Shape) -> dict[str, Param]:
        """The op's tensors in canonical layout, given the shape of its first input."""
        return {}


def _single(inputs: tuple[Shape, ...], *ranks: int) -> Shape:
    if len(inputs) != 1:
        raise ShapeError(f"takes one input, not {len(inputs)}")
    if ranks and len(inputs[0]) not in ranks:
        kinds = " or ".join(("a vector", "tokens", "a map")[rank - 1] for rank in ranks)
        raise ShapeError(f"takes {kinds}, not shape {inputs[0]}")
    return inputs[0]


def _kernel_and_bias(shape: Shape, init: Init, bias: bool) -> dict[str, Param]:
    return {"weight": Param(shape, init)} | ({"bias": Param(shape[:1], ZEROS)} if bias else {})


@frozen(kw_only=True)
class Window(Op):
    """An op that slides a window over a map."""

    kernel: Pair = field(validator=_extent)
    stride: Pair = field(default=(1, 1), validator=_extent)
    padding: Padding = field(default=NO_PADDING, validator=within(0))

    @property
    def span(self) -> Pair:
        return self.kernel

    def sides(self, height: int, width: int) -> Sides:
        """The padding at this size. SAME gives ceil(size / stride) outputs and puts an odd pixel at the end."""
        if self.padding != "same":
            return self.padding
        rows, columns = (
            max((-(-size // stride) - 1) * stride + span - size, 0)
            for size, span, stride in zip((height, width), self.span, self.stride, strict=True)
        )
        return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2

    @property
    def pads_like_same(self) -> bool:
        """Whether the padding is that of SAME at every input size."""
        same = Window(kernel=self.span, padding="same").sides(1, 1)
        return self.padding == "same" or (self.stride == (1, 1) and self.padding == same)

    def shape(self, *inputs: Shape) -> Shape:
        channels, height, width = _single(inputs, 3)
        top, bottom, left, right = self.sides(height, width)
        rows, columns = height + top + bottom - self.span[0], width + left + right - self.span[1]
        if rows < 0 or columns < 0:
            raise ShapeError(f"has a {self.span[0]}x{self.span[1]} window, but only a {height}x{width} map to read")
        return channels, rows // self.stride[0] + 1, columns // self.stride[1] + 1


@frozen(kw_only=True)
class Conv(Window):
    filters: int = field(validator=_positive)
    dilation: Pair = field(default=(1, 1), validator=_extent)
    groups: int = field(default=1, validator=_positive)
    bias: bool = False
    init: Init = HE_NORMAL

    @property
    def span(self) -> Pair:
        return (self.kernel[0] - 1) * self.dilation[0] + 1, (self.kernel[1] - 1) * self.dilation[1] + 1

    def is_depthwise(self, x: Shape) -> bool:
        return self.groups == x[0] > 1

    def shape(self, *inputs: Shape) -> Shape:
        channels, *size = super().shape(*inputs)
        if channels % self.groups or self.filters % self.groups:
            raise ShapeError(f"cannot split {channels} channels and {self.filters} filters into {self.groups} groups")
        if max(self.stride) > 1 and max(self.dilation) > 1:
            raise ShapeError("has both a stride and a dilation, which Keras cannot run")
        return self.filters, *size

    def params(self, x: Shape) -> dict[str, Param]:
        return _kernel_and_bias((self.filters, x[0] // self.groups, *self.kernel), self.init, self.bias)


@frozen(kw_only=True)
class MaxPool(Window):
    """Padding never wins the maximum."""


@frozen(kw_only=True)
class AvgPool(Window):
    """SAME padding is left out of the average. To count zeros around the map, put a Pad before an unpadded pool."""

    def shape(self, *inputs: Shape) -> Shape:
        if self.padding != NO_PADDING and not self.pads_like_same:
            raise ShapeError("must be unpadded or padded as SAME; to count zeros in the average, pad before it")
        return super().shape(*inputs)


@frozen
class GlobalPool(Op):
    """A map to a vector."""

    kind: Literal["average", "max"] = "average"

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 3)[:1]


@frozen
class Dense(Op):
    """Mixes the channels, at each place of a map and for each token."""

    units: int = field(validator=_positive)
    bias: bool = True
    init: Init = UNIFORM

    def shape(self, *inputs: Shape) -> Shape:
        return self.units, *_single(inputs)[1:]

    def params(self, x: Shape) -> dict[str, Param]:
        return _kernel_and_bias((self.units, x[0]), self.init, self.bias)


@frozen
class BatchNorm(Op):
    """Running statistics move to momentum * old + (1 - momentum) * the batch's, with the biased variance."""

    epsilon: float = field(default=1e-5, validator=within(0, 1e-1))
    momentum: float = field(default=0.9, validator=within(0, 1))
    init: Init = ONES

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 1, 3)

    def params(self, x: Shape) -> dict[str, Param]:
        return {
            "weight": Param(x[:1], self.init),
            "bias": Param(x[:1], ZEROS),
            "running_mean": Param(x[:1], ZEROS, trainable=False),
            "running_var": Param(x[:1], ONES, trainable=False),
        }


@frozen
class LayerNorm(Op):
    """Normalizes over the channels alone, with the biased variance."""

    epsilon: float = field(default=1e-6, validator=within(0, 1e-3))  # Paddle takes no more

    def params(self, x: Shape) -> dict[str, Param]:
        return {"weight": Param(x[:1], ONES), "bias": Param(x[:1], ZEROS)}


@frozen
class LRN(Op):
    """x / (bias + alpha * sum of squares over 2 * radius + 1 channels) ** beta. Alpha is not divided by that count."""

    radius: int = field(validator=_extent)
    bias: float
    alpha: float
    beta: float

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 3)


@frozen
class Activation(Op):
    """`slope` belongs to leaky_relu. gelu is exact, hard_sigmoid is relu6(x + 3) / 6, softmax spans channels."""

    function: Function
    slope: float = field(default=0.0, validator=within(0))

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 1, 3) if self.function == "softmax" else _single(inputs)


@frozen
class L2Normalize(Op):
    """x / max(|x|, 1e-12), for a vector."""

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 1)


@frozen
class Rescale(Op):
    """x * scale + offset, with constants: one for all channels, or one for each."""

    scale: tuple[float, ...]
    offset: tuple[float, ...] = (0.0,)

    def shape(self, *inputs: Shape) -> Shape:
        x = _single(inputs, 1, 3)
        if not {len(self.scale), len(self.offset)} <= {1, x[0]}:
            raise ShapeError(f"has constants that do not fit {x[0]} channels")
        return x


@frozen
class Dropout(Op):
    """Scales up in training, and does nothing in inference. `whole` drops all of an example: stochastic depth."""

    rate: float = field(validator=within(0, 0.999))
    whole: bool = False


@frozen
class Flatten(Op):
    """A map to a vector, in channel, height, width order."""

    def shape(self, *inputs: Shape) -> Shape:
        return (math.prod(_single(inputs, 3)),)


@frozen
class Expand(Op):
    """A vector to a 1x1 map."""

    def shape(self, *inputs: Shape) -> Shape:
        return *_single(inputs, 1), 1, 1


@frozen
class Pad(Op):
    """Zeros around a map, and before and after its channels."""

    sides: Sides = field(default=NO_PADDING, validator=within(0))
    channels: Pair = field(default=(0, 0), validator=within(0))

    def shape(self, *inputs: Shape) -> Shape:
        channels, height, width = _single(inputs, 3)
        return channels + sum(self.channels), height + sum(self.sides[:2]), width + sum(self.sides[2:])


@frozen
class Upsample(Op):
    """Bilinear sampling uses half-pixel centres."""

    factor: Pair = field(validator=_extent)
    method: Literal["nearest", "bilinear"] = "nearest"

    def shape(self, *inputs: Shape) -> Shape:
        channels, height, width = _single(inputs, 3)
        return channels, height * self.factor[0], width * self.factor[1]


@frozen
class Elementwise(Op):
    """Joins two or more inputs of one rank. Axes of length 1 are broadcast."""

    def shape(self, *inputs: Shape) -> Shape:
        if len(inputs) < 2 or len({len(x) for x in inputs}) > 1:
            raise ShapeError(f"cannot join shapes {inputs}")
        axes = list(zip(*inputs, strict=True))
        if any(len(set(axis) - {1}) > 1 for axis in axes):
            raise ShapeError(f"cannot join shapes {inputs}")
        return tuple(map(max, axes))


@frozen
class Add(Elementwise):
    pass


@frozen
class Multiply(Elementwise):
    pass


@frozen
class Concat(Op):
    """Joins along the channels."""

    def shape(self, *inputs: Shape) -> Shape:
        if len(inputs) < 2 or len({x[1:] for x in inputs}) > 1 or len(inputs[0]) == 2:
            raise ShapeError(f"cannot join shapes {inputs}")
        return sum(x[0] for x in inputs), *inputs[0][1:]


@frozen
class Bare(Op):
    """Has one tensor, whose canonical name is the layer's own. Weight decay passes it by."""

    init: Init


@frozen
class Scale(Bare):
    """Multiplies each channel of a map."""

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 3)

    def params(self, x: Shape) -> dict[str, Param]:
        return {"weight": Param(x[:1], self.init)}


@frozen
class ClassToken(Bare):
    """A map to tokens, row by row, after a learnt one."""

    def shape(self, *inputs: Shape) -> Shape:
        channels, height, width = _single(inputs, 3)
        return channels, 1 + height * width

    def params(self, x: Shape) -> dict[str, Param]:
        return {"weight": Param((1, 1, x[0]), self.init)}


@frozen
class Position(Bare):
    """Adds a learnt vector to each token."""

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 2)

    def params(self, x: Shape) -> dict[str, Param]:
        return {"weight": Param((1, x[1], x[0]), self.init)}


@frozen
class Attention(Op):
    """softmax(q k / sqrt(a head's width)) v. A token's channels are its queries, keys and values, each head by head."""

    heads: int = field(validator=_positive)

    def shape(self, *inputs: Shape) -> Shape:
        channels, length = _single(inputs, 2)
        if channels % (3 * self.heads):
            raise ShapeError(f"cannot split {channels} channels into queries, keys and values of {self.heads} heads")
        limits.check_numbers(self.heads * length**2, "the scores of an attention layer")
        return channels // 3, length


@frozen
class FirstToken(Op):
    """Tokens to a vector."""

    def shape(self, *inputs: Shape) -> Shape:
        return _single(inputs, 2)[:1]


@frozen
class Grid(Op):
    """Takes a map and the tokens that came from it, and gives those after the first as a map of that shape."""

    def shape(self, *inputs: Shape) -> Shape:
        x = _single(inputs[:1], 3)
        if inputs[1:] != ((x[0], 1 + x[1] * x[2]),):
            raise ShapeError(f"cannot join shapes {inputs}")
        return x


tag_subclasses(Op, "type", abstract=(Window, Elementwise, Bare))

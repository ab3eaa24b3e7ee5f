"""The ops that compute each number from those at the same place."""

from typing import ClassVar, Literal

from attrs import field, frozen

from zoo.base.schema import within
from zoo.base.versions import added_field
from zoo.graph.ops.base import Op, ShapeError, cannot_join, only_input
from zoo.graph.values import ValueType

Function = Literal[
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "softplus", "softsign",
    "sigmoid", "tanh", "hard_sigmoid", "hard_swish", "softmax",
]  # fmt: skip
MathFunction = Literal["exp", "log", "sqrt", "abs", "erf", "sin", "cos", "floor", "round"]
PairFunction = Literal["subtract", "divide", "maximum", "minimum", "greater"]


@frozen
class Activation(Op):
    """`slope` belongs to leaky_relu. gelu is exact, hard_sigmoid is relu6(x + 3) / 6, softmax spans channels."""

    function: Function
    slope: float = field(default=0.0, validator=within(0))

    def output(self, *inputs: ValueType) -> ValueType:
        if self.function == "softmax":
            return only_input(inputs, "vector", "map")
        return only_input(inputs)


@frozen
class Rescale(Op):
    """x * scale + offset, with constants: one for all channels, or one for each."""

    scale: tuple[float, ...]
    offset: tuple[float, ...] = (0.0,)

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, "vector", "map", "tensor")
        if not {len(self.scale), len(self.offset)} <= {1, x.channels}:
            raise ShapeError(f"has constants that do not fit {x.channels} channels")
        return x


@frozen
class Dropout(Op):
    """Scales up in training, and does nothing in inference.

    `whole` drops all of an example: stochastic depth. `by_channel` drops all of a map's channel.
    """

    rate: float = field(validator=within(0, 0.999))
    whole: bool = False
    by_channel: bool = added_field(version=2, default=False)

    def output(self, *inputs: ValueType) -> ValueType:
        if self.by_channel and (self.whole or inputs[0].kind != "map"):
            raise ShapeError("drops channels, which needs a map and excludes `whole`")
        return super().output(*inputs)


@frozen
class Elementwise(Op):
    """Joins two or more values of one kind. Axes of length 1 are broadcast."""

    def output(self, *inputs: ValueType) -> ValueType:
        if len(inputs) < 2 or len({(x.kind, len(x.shape)) for x in inputs}) > 1:
            raise cannot_join(inputs)
        lengths_by_axis = list(zip(*(x.shape for x in inputs), strict=True))
        if any(len(set(lengths) - {1}) > 1 for lengths in lengths_by_axis):
            raise cannot_join(inputs)
        return ValueType(inputs[0].kind, tuple(map(max, lengths_by_axis)))


@frozen
class Add(Elementwise):
    pass


@frozen
class Multiply(Elementwise):
    pass


@frozen
class Binary(Elementwise):
    """A function of two values. "greater" gives 1 or 0, and no gradient."""

    SINCE_VERSION: ClassVar[int] = 2

    function: PairFunction

    def output(self, *inputs: ValueType) -> ValueType:
        if len(inputs) != 2:
            raise ShapeError(f"takes two inputs, not {len(inputs)}")
        return super().output(*inputs)


@frozen
class Math(Op):
    """A function of each number. "round" takes a half to the even side."""

    SINCE_VERSION: ClassVar[int] = 2

    function: MathFunction


@frozen
class Power(Op):
    SINCE_VERSION: ClassVar[int] = 2

    exponent: float


@frozen
class Clip(Op):
    """None leaves a side open."""

    SINCE_VERSION: ClassVar[int] = 2

    low: float | None = None
    high: float | None = None

    def output(self, *inputs: ValueType) -> ValueType:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ShapeError(f"has a lower bound, {self.low}, above its upper one")
        return only_input(inputs)

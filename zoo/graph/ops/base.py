"""What every op is, and the checks that ops share."""

from typing import ClassVar

from attrs import frozen

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph.values import ZEROS, Init, Param, ValueKind, ValueType

Pair = tuple[int, int]

positive = within(1)
window_side = within(1, limits.WINDOW)
GENERAL_KINDS: tuple[ValueKind, ...] = ("vector", "map", "tensor")  # which the ops with an axis take
_KIND_PHRASES = {"vector": "a vector", "tokens": "tokens", "map": "a map", "tensor": "a plain tensor"}


class ShapeError(ZooError):
    """An op cannot take the values that it is given."""


@frozen
class Op:
    """The defaults are those of an op that takes one value, keeps its type, and learns nothing."""

    FIXES_INPUT_SIZE: ClassVar[bool] = False  # whether the weights after it follow the height and width before it
    MEASURES_LAST_INPUT: ClassVar[bool] = False  # whether that gives only its height and width
    TENSOR_NAMES: ClassVar[dict[str, str]] = {}  # by role, where a canonical name does not end in its role

    def output(self, *inputs: ValueType) -> ValueType:
        """Raises ShapeError, with a message that continues "layer NAME"."""
        return only_input(inputs)

    def params(self, x: ValueType) -> dict[str, Param]:
        """The op's tensors by role, given its first input."""
        return {}

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        """The multiply-accumulates for one example, from its first input, its output and its other inputs."""
        return 0

    def output_stride(self, input_stride: float) -> float:
        """How many rows of the image one row of its output map stands for."""
        return input_stride


@frozen
class Bare(Op):
    """Has one tensor, whose canonical name is the layer's own. Weight decay passes it by."""

    init: Init


def only_input(inputs: tuple[ValueType, ...], *kinds: ValueKind) -> ValueType:
    """The one input, which must be of one of these kinds if any are named."""
    if len(inputs) != 1:
        raise ShapeError(f"takes one input, not {len(inputs)}")
    if kinds and inputs[0].kind not in kinds:
        raise ShapeError(f"takes {' or '.join(_KIND_PHRASES[kind] for kind in kinds)}, not shape {inputs[0].shape}")
    return inputs[0]


def cannot_join(inputs: tuple[ValueType, ...]) -> ShapeError:
    return ShapeError(f"cannot join shapes {tuple(x.shape for x in inputs)}")


def with_bias(kernel: Param, bias: bool) -> dict[str, Param]:
    if not bias:
        return {"weight": kernel}
    return {"weight": kernel, "bias": Param("vector", kernel.shape[:1], ZEROS)}


def axis_length(x: ValueType, axis: int) -> int:
    if not 0 <= axis < len(x.shape):
        raise ShapeError(f"works along axis {axis}, which shape {x.shape} lacks")
    return x.shape[axis]

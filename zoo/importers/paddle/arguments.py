"""Arguments that Paddle gives as an attribute, or else as a tensor. Where an op has both, the tensor counts."""

from typing import Any

import numpy as np

from zoo.base import limits
from zoo.importers.paddle.schema import NUMBER_TYPES
from zoo.importers.tracing import shapes
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.program import REQUIRED, Call
from zoo.importers.tracing.tensor import Operand, Tensor


def numbers(call: Call, place: int, attribute: str, default: Any = REQUIRED) -> Any:
    """A list. The input may be one tensor, or one for each number."""
    tensors = call.slot(place)
    if not tensors:
        stated = call.get(attribute, default)
        return [stated] if isinstance(stated, int | float) else stated
    call.ignore(attribute)
    constants = [x for x in tensors if not isinstance(x, Tensor)]
    if len(constants) < len(tensors):
        raise Unsupported(f"has an input ({attribute}) that depends on the picture, where we need a constant")
    limits.check_layers(sum(x.size for x in constants))
    return [value for x in constants for value in x.ravel().tolist()]


def integers(call: Call, place: int, attribute: str, default: Any = REQUIRED) -> list[int]:
    return [int(value) for value in numbers(call, place, attribute, default)]


def number(call: Call, place: int, attribute: str, default: Any = REQUIRED) -> Any:
    [value] = numbers(call, place, attribute, default)
    return value


def number_type(call: Call, default: np.dtype[Any] | None = None) -> np.dtype[Any]:
    """That of its attribute dtype. All real numbers are float32."""
    name = call.get("dtype", REQUIRED if default is None else "Undefined")
    if default is not None and name == "Undefined":
        return default
    if name not in NUMBER_TYPES.values():
        raise Unsupported(f"computes with numbers of type {name!s:.40}")
    return np.dtype(np.float32 if "float" in name else name)


def type_of(x: Operand) -> np.dtype[Any]:
    return np.dtype(np.float32) if isinstance(x, Tensor) else x.dtype


def is_channels_last(call: Call, attribute: str = "data_format") -> bool:
    first, last = ("NCHW", "AnyLayout", "NCL", "NC", "NCDHW"), ("NHWC", "NLC", "NDHWC")
    return call.choose(attribute, *first, *last) in last


def channels_first(call: Call) -> Operand:
    """Its first input, with the channels on axis 1."""
    return shapes.moveaxis(call.x, -1, 1) if is_channels_last(call) else call.x


def in_own_layout(call: Call, y: Operand) -> Operand:
    """The reverse of `channels_first`, for its output."""
    return shapes.moveaxis(y, 1, -1) if is_channels_last(call) else y

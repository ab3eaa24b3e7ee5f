"""The tensors that a program declares, and the stream that holds their numbers. The stream has no names."""

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array, number_type
from zoo.files import protobuf, untrusted
from zoo.importers.paddle import schema


@frozen
class Declared:
    """A free axis has the length -1. `is_parameter` is None where the program does not say."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    is_parameter: bool | None = None

    @property
    def free_shape(self) -> tuple[int | None, ...]:
        return tuple(length if length > 0 else None for length in self.shape)


def read_stream(data: bytes, declared: Sequence[Declared]) -> dict[str, Array]:
    """Raises ValueError unless the bytes hold just these tensors, in this order."""
    stream = untrusted.bounded(data)
    tensors = {tensor.name: _read_tensor(stream, tensor) for tensor in declared}
    stream.finish()
    return tensors


def _read_tensor(stream: untrusted.Bounded, declared: Declared) -> Array:
    _check_version(stream)
    for _ in range(_read_number(stream, 8)):  # the offsets of sequences, which weights do not use
        stream.read(_read_number(stream, 8))
    _check_version(stream)
    header = protobuf.parse(schema.message_class("Tensor"), stream.read(_read_number(stream, 4)))
    shape, dtype = tuple(header.dims), schema.NUMBER_TYPES.get(header.data_type)
    is_one_number = {shape, declared.shape} <= {(), (1,)}  # which old programs give an axis
    if dtype is None or min(shape, default=0) < 0 or not (shape == declared.shape or is_one_number):
        raise ValueError(
            f"it has a tensor of shape {shape!s:.100} and type {dtype} where the program declares "
            f"{declared.name:.100}, of shape {declared.shape!s:.100}"
        )
    numbers = number_type(dtype)
    return np.frombuffer(stream.read(math.prod(shape) * numbers.itemsize), numbers).reshape(shape)


def _check_version(stream: untrusted.Bounded) -> None:
    if _read_number(stream, 4):
        raise ValueError("a tensor in it does not start as Paddle's do")


def _read_number(stream: untrusted.Bounded, size: int) -> int:
    return int.from_bytes(stream.read(size), "little")

"""Collecting ONNX nodes. With `Value`'s operators, this is also a `zoo.base.tensor_ops.Arithmetic`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from attrs import frozen
from onnx import NodeProto, TensorProto, helper, numpy_helper

from zoo.base.arrays import Array, Weights

_MOST_NUMBERS_INSIDE = 2**12
_END = 2**31  # of a slice along an axis of any length


@frozen
class Value:
    """A tensor in the ONNX graph. Its operators add nodes."""

    nodes: "Nodes"
    name: str

    def __add__(self, other: "Operand") -> "Value":
        return self.nodes.add("Add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.nodes.add("Sub", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.nodes.add("Mul", self, other)

    def __floordiv__(self, other: int) -> "Value":
        """Of whole numbers that are not negative."""
        return self.nodes.add("Div", self, other)

    def __mod__(self, other: int) -> "Value":
        return self.nodes.add("Mod", self, other)

    def __lt__(self, other: float) -> "Value":
        return self.nodes.add("Less", self, other)

    def __ge__(self, other: float) -> "Value":
        return self.nodes.add("GreaterOrEqual", self, other)

    def __getitem__(self, index: tuple[slice, ...]) -> "Value":
        """Only the last axis that is given may be cut."""
        axis = len(index) - 1
        return self.nodes.slice(self, axis, index[axis].start or 0, index[axis].stop)


Operand = Value | Array | float


class Nodes:
    """Values are named `scope:count`, where the scope is the layer that is being lowered.

    If `outside` is given, large float32 constants go there, under the names by which the nodes read them.
    """

    def __init__(self, outside: Weights | None = None) -> None:
        self._outside = outside
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = ""
        self._stored: dict[Hashable, tuple[Value, Array]] = {}

    def add(self, op_type: str, *inputs: Operand | None, output: str = "", **attributes: Any) -> Value:
        """Add a node with one output. An input may be an array or a number, or None to leave an optional one out."""
        input_names = [self._name_input(operand) for operand in inputs]
        name = output or f"{self.scope}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, input_names, [name], name, **attributes))
        return Value(self, name)

    def _name_input(self, operand: Operand | None) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Value):
            return operand.name
        return self.constant(np.asarray(operand)).name

    def constant(self, array: Array) -> Value:
        """Whole numbers become int64. Others become float32, by a Cast if they are stored in 16 bits.

        The same view of the same memory is stored once, so weights that layers share stay shared.
        """
        view = (array.ctypes.data, array.dtype.name, array.shape, array.strides)
        if view not in self._stored:
            self._stored[view] = self._store_for_arithmetic(array), array  # which keeps the memory from being reused
        return self._stored[view][0]

    def _store_for_arithmetic(self, array: Array) -> Value:
        if array.dtype.name in ("float16", "bfloat16"):
            return self.as_float(self.store(array))
        dtype = np.int64 if array.dtype.kind == "i" else np.float32
        return self.store(array.astype(dtype, copy=False))

    def store(self, array: Array) -> Value:
        """A constant in the array's own type."""
        if self._outside is not None and array.dtype == np.float32 and array.size > _MOST_NUMBERS_INSIDE:
            name = f"{self.scope}:outside{len(self._outside)}"
            self._outside[name] = array
            return Value(self, name)
        name = f"{self.scope}:constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def slice(self, x: Value, axis: int, start: int, stop: int | None, step: int = 1) -> Value:
        limits = (start, _END if stop is None else stop, axis, step)
        return self.add("Slice", x, *(np.array([number]) for number in limits))

    def batch_size(self, x: Value) -> Value:
        return self.add("Shape", x, end=1)

    def repeat_for_batch(self, x: Operand, rank: int, like: Value) -> Value:
        """A batch of one, as many times as `like` has examples."""
        repeats = self.concat([self.batch_size(like), np.ones(rank - 1, int)], 0)
        return self.add("Expand", x, repeats)

    def as_float(self, x: Value) -> Value:
        return self.add("Cast", x, to=TensorProto.FLOAT)

    def tensor(self, value: Any, like: object = None) -> Any:
        return value

    def sigmoid(self, x: Value) -> Value:
        return self.add("Sigmoid", x)

    def softmax(self, x: Value) -> Value:
        return self.add("Softmax", x, axis=-1)

    def exp(self, x: Value) -> Value:
        return self.add("Exp", x)

    def minimum(self, x: Value, other: Any) -> Value:
        return self.add("Min", x, other)

    def reshape(self, x: Value, shape: list[int]) -> Value:
        return self.add("Reshape", x, np.array(shape))

    def transpose(self, x: Value, axes: list[int]) -> Value:
        return self.add("Transpose", x, perm=axes)

    def concat(self, parts: Sequence[Operand], axis: int) -> Value:
        return self.add("Concat", *parts, axis=axis)

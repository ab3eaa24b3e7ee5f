"""Collecting ONNX nodes. With `Value`'s operators, this is also a `zoo.base.tensor_ops.Arithmetic`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen
from onnx import NodeProto, TensorProto, helper, numpy_helper

from zoo.base.arrays import Array


@frozen
class Value:
    nodes: "Nodes"
    name: str

    def __add__(self, other: "Operand") -> "Value":
        return self.nodes.add("Add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.nodes.add("Sub", self, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.nodes.add("Mul", self, other)

    def __getitem__(self, index: tuple[slice, ...]) -> "Value":
        """Only the last axis that is given may be cut."""
        start, stop = index[-1].start or 0, index[-1].stop or 2**31
        return self.nodes.add("Slice", self, *(np.array([each]) for each in (start, stop, len(index) - 1)))


Operand = Value | Array | float


class Nodes:
    """Values are named `scope:count`, where the scope is the layer that is being lowered."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = ""

    def add(self, kind: str, *inputs: Operand | None, output: str = "", **attributes: Any) -> Value:
        names = [
            "" if each is None else each.name if isinstance(each, Value) else self._constant(each) for each in inputs
        ]
        name = output or f"{self.scope}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Value(self, name)

    def _constant(self, value: Array | float) -> str:
        """Whole numbers become int64. Others become float32, by a Cast if they are stored in 16 bits."""
        array, name = np.asarray(value), f"{self.scope}:constant{len(self.constants)}"
        narrow = array.dtype.name in ("float16", "bfloat16")
        array = array if narrow else array.astype(np.int64 if array.dtype.kind == "i" else np.float32, copy=False)
        self.constants.append(numpy_helper.from_array(array, name))
        return self.add("Cast", Value(self, name), to=TensorProto.FLOAT).name if narrow else name

    def tensor(self, value: Any, like: object = None) -> Any:
        return value

    def sigmoid(self, x: Value) -> Value:
        return self.add("Sigmoid", x)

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

"""What the lowering of every op is given."""

from functools import singledispatch

from attrs import frozen

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.values import ValueType
from zoo.onnx.nodes import Nodes, Value


@frozen
class Site:
    """Where an op stands: the type of its first input, and its tensors in the order of their roles."""

    nodes: Nodes
    x: ValueType
    tensors: list[Array]

    def axis(self, axis: int) -> int:
        """Where an axis of the first input's type lies in a batch."""
        return self.x.batch_axis_of(axis, "NCHW")


@singledispatch
def lower(op: ops.Op, site: Site, *inputs: Value) -> Value:
    raise NotImplementedError(type(op))

"""The Graph under construction."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.builder import Value
from zoo.graph.graph import INPUT, Node
from zoo.graph.values import ZEROS, Shape
from zoo.importers.tracing.constants import Unsupported

_HUGE = 1e30  # stands for the infinity of a mask, since weights must be finite
_MOST_NODES = 2 * limits.LAYERS  # raising makes fewer of them

_current: ContextVar["Draft"] = ContextVar("draft")


class Draft:
    """Nodes go by ids until the trace ends. An id says which op of the source made the node, at any input size.

    `batch` is the number of examples that the source's shapes hold.
    """

    def __init__(self, input_shape: Shape, batch: int) -> None:
        self.input = Value("map", input_shape, INPUT)
        self.batch = batch
        self.nodes: dict[str, Node] = {}
        self.shapes = {INPUT: input_shape}
        self.weights: Weights = {}
        self.labels: dict[str, str] = {}  # by id: what the source calls the layer, or ""
        self._unlearnt = {INPUT}
        self._made: dict[tuple[ops.Op, tuple[str, ...]], Value] = {}
        self._label = ""
        self._steps = 0
        self._nodes_before_step = 0

    @contextmanager
    def tracing(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            _current.reset(token)

    def begin(self, label: str) -> None:
        """Start the next op or layer of the source. Its nodes are named after the label, if it has one."""
        self._label = label
        self._steps += 1
        self._nodes_before_step = len(self.nodes)

    def forget_made(self) -> None:
        """Nodes that are asked for again are made again, so that each layer of the source keeps its own."""
        self._made.clear()

    def add(self, op: ops.Op, *inputs: Value, **tensors: Array) -> Value:
        """Add a node with its tensors, by role. One without any is made once, however often it is asked for."""
        key = (op, tuple(value.name for value in inputs))
        if key in self._made:
            return self._made[key]
        try:
            output = op.output(*inputs)
        except ops.ShapeError as error:
            raise Unsupported(str(error)) from None
        limits.check_numbers(math.prod(output.shape), "its output")
        if len(self.nodes) > _MOST_NODES:
            limits.check_layers(len(self.nodes))
        node = Node(f"n{self._steps}_{len(self.nodes) - self._nodes_before_step}", op, key[1])
        self._store(node, inputs[0], tensors)
        self.nodes[node.name] = node
        self.shapes[node.name] = output.shape
        self.labels[node.name] = self._label
        value = Value(output.kind, output.shape, node.name)
        if not tensors and self._unlearnt.issuperset(node.inputs):
            self._unlearnt.add(node.name)
        if not tensors and not isinstance(op, ops.Dropout):
            self._made[key] = value
        return value

    def _store(self, node: Node, x: Value, tensors: Weights) -> None:
        for role, param in node.op.params(x).items():
            if tensors[role].shape != param.shape:
                raise Unsupported(f"has a {role} of shape {tensors[role].shape}, where its input needs {param.shape}")
            self.weights[node.tensor(role)] = tensors[role]

    def add_table(self, array: Array, is_map: bool, learnt: bool, beside: Value | None = None) -> Value:
        """A constant as a value. `beside` is the value that it will meet."""
        table = ops.Table(ZEROS, array.shape, is_map, learnt)
        finite = array.astype(np.float32, copy=False).clip(-_HUGE, _HUGE)
        return self.add(table, beside or self.input, weight=finite)

    def maker(self, value: Value) -> Node | None:
        """None for the input."""
        return self.nodes.get(value.name)

    def is_picture(self, value: Value) -> bool:
        """Whether no layer with weights lies between the input and this value."""
        return value.name in self._unlearnt


def current() -> Draft:
    return _current.get()

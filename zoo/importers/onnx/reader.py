"""An ONNX model as a Program."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, frozen

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.importers.onnx.tensors import TensorReader, is_text
from zoo.importers.tracing.constants import stored
from zoo.importers.tracing.program import Program, Step, Unreadable, check_step_count

_OLDEST_OPSET = 7
_STANDARD_DOMAINS = ("", "ai.onnx")
_DEEPEST_NESTING = 24  # of functions and branches
_INLINED_BYTES = 2**24  # of the bodies of all calls to functions, besides the size of the file
_FLOAT, _INT, _STRING, _TENSOR, _GRAPH, _FLOATS, _INTS, _STRINGS = range(1, 9)  # the types of attributes
_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


@frozen
class _Scope:
    """Inside a function's body: what its names and attributes stand for. Its other names get a prefix."""

    prefix: str = ""
    names: Mapping[str, str] = {}
    attributes: Mapping[str, Any] = {}
    depth: int = 0

    def name(self, own: str) -> str:
        return self.names.get(own, self.prefix + own) if own else ""


class Reader:
    def __init__(self, path: Path, model: Any) -> None:
        self._path = path
        self._model = model
        self.tensors = TensorReader(path)
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._nodes_read = count()
        self._inlined_bytes_left = _INLINED_BYTES + path.stat().st_size
        self._opset = self._find_opset()

    def _find_opset(self) -> int:
        versions = [opset.version for opset in self._model.opset_import if opset.domain in _STANDARD_DOMAINS]
        if not versions or not self._model.graph.node:
            raise ValueError("it has no graph, or does not say its opset")
        if max(versions) < _OLDEST_OPSET:
            raise ZooError(
                f"{self._path} has opset {max(versions)}, and we read {_OLDEST_OPSET} and later. Export it again, or "
                "raise it with onnx.version_converter."
            )
        return int(max(versions))

    def read(self) -> Program:
        graph = self._model.graph
        program = self._read_graph(graph, _Scope())
        stored_names = {tensor.name for tensor in graph.initializer}
        inputs = {
            value.name: tuple(max(axis.dim_value, 0) or None for axis in value.type.tensor_type.shape.dim)
            for value in graph.input
            if value.name not in stored_names  # old files list their weights among the inputs
        }
        return evolve(program, inputs=inputs)

    def _read_graph(self, graph: Any, scope: _Scope) -> Program:
        """Its inputs are the names that it takes from the graph around it."""
        if graph.sparse_initializer:
            raise ZooError(f"{self._path} has sparse weights, which we do not read. Export it with dense ones.")
        constants, steps = {}, []
        for tensor in graph.initializer:
            if is_text(tensor):  # an op that nothing converts, so that it matters only if an output needs it
                steps.append(Step("", "a tensor of text", (), (scope.name(tensor.name),)))
            else:
                constants[scope.name(tensor.name)] = self.tensors.read(tensor, tensor.name)
        for step in self._read_nodes(graph.node, scope):
            if (constant := _constant_of(step)) is not None:
                constants[step.outputs[0]] = stored(constant, step.outputs[0])
            else:
                steps.append(step)
        outputs = tuple(scope.name(value.name) for value in graph.output)
        own_inputs = (scope.name(value.name) for value in graph.input)  # as the body of a loop has them
        given = {"", *constants, *own_inputs, *(name for step in steps for name in step.outputs)}
        read = [*(name for step in steps for name in step.inputs), *outputs]
        return Program(steps, {name: () for name in read if name not in given}, outputs, constants, self._opset)

    def _read_nodes(self, nodes: Any, scope: _Scope) -> Iterator[Step]:
        for node in nodes:
            place = next(self._nodes_read)
            self._check_limits(node, place, scope)
            inputs, outputs = tuple(map(scope.name, node.input)), tuple(map(scope.name, node.output))
            attributes = self._read_attributes(node.attribute, scope)
            if function := self._functions.get((node.domain, node.op_type, node.overload)):
                names = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
                names |= {own: name for own, name in zip(function.output, outputs, strict=False) if name}
                defaults = self._read_attributes(function.attribute_proto, scope)
                yield from self._read_nodes(
                    function.node, _Scope(f"{place}:", names, defaults | attributes, scope.depth + 1)
                )
                continue
            if node.op_type == "Cast":
                self.tensors.note_type(attributes.get("to"))
            kind = node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
            inherited = [
                name for branch in attributes.values() if isinstance(branch, Program) for name in branch.inputs
            ]
            yield Step(str(node.name), str(kind), (*inputs, *inherited), outputs, attributes)

    def _check_limits(self, node: Any, place: int, scope: _Scope) -> None:
        check_step_count(place + 1)
        if scope.depth > _DEEPEST_NESTING:
            raise limits.TooLarge(f"its functions or branches nest deeper than the limit of {_DEEPEST_NESTING}.")
        if scope.prefix:
            self._inlined_bytes_left -= node.ByteSize()
            if self._inlined_bytes_left < 0:
                raise limits.TooLarge(f"its functions expand past the limit of {_INLINED_BYTES // 2**20} MB.")

    def _read_attributes(self, attributes: Any, scope: _Scope) -> dict[str, Any]:
        values = {}
        for attribute in attributes:
            if not attribute.ref_attr_name:
                values[str(attribute.name)] = self._read_attribute(attribute, scope)
            elif attribute.ref_attr_name in scope.attributes:
                values[str(attribute.name)] = scope.attributes[attribute.ref_attr_name]
        return values

    def _read_attribute(self, attribute: Any, scope: _Scope) -> Any:
        readers: dict[int, Callable[[], Any]] = {
            _FLOAT: lambda: attribute.f,
            _INT: lambda: attribute.i,
            _STRING: lambda: attribute.s.decode(errors="replace"),
            _TENSOR: lambda: Unreadable() if is_text(attribute.t) else self.tensors.read(attribute.t, attribute.t.name),
            _GRAPH: lambda: self._read_graph(attribute.g, evolve(scope, depth=scope.depth + 1)),
            _FLOATS: lambda: list(attribute.floats),
            _INTS: lambda: list(attribute.ints),
            _STRINGS: lambda: [text.decode(errors="replace") for text in attribute.strings],
        }
        return readers.get(attribute.type, Unreadable)()


def _constant_of(step: Step) -> Array | None:
    """Some exporters store all their weights as Constant ops."""
    if step.type != "Constant" or len(step.attributes) != 1 or len(step.outputs) != 1:
        return None
    [(key, value)] = step.attributes.items()
    if key in _CONSTANT_TYPES:
        return np.array(value, _CONSTANT_TYPES[key])
    return value if isinstance(value, np.ndarray) else None

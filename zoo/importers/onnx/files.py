"""ONNX as a file format."""

import importlib.util
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from zoo.backends import lookup as backends
from zoo.backends.extras import install_command
from zoo.base.arrays import Array
from zoo.base.errors import reason
from zoo.files import protobuf
from zoo.importers.onnx import (
    arithmetic_ops,
    class_map,
    layer_ops,
    metadata,
    nms,
    recurrent_ops,
    resize_ops,
    runtime_ops,
    schema,
    shape_ops,
    whole_numbers,
)
from zoo.importers.onnx.reader import Reader
from zoo.importers.tracing.foreign import ProgramModel
from zoo.weights.checkpoint import Checkpoint, Layout
from zoo.weights.foreign import FLOAT16_TOLERANCE, FLOAT32_TOLERANCE, CannotRun
from zoo.weights.formats.file_format import FileFormat, Probe

CONVERTERS = {
    kind: whole_numbers.marking(converter)
    for module in (arithmetic_ops, shape_ops, layer_ops, resize_ops, recurrent_ops, runtime_ops)
    for kind, converter in module.CONVERTERS.items()
}

_FLOAT32 = 1
_INTEGERS = range(2, 8)  # element types
_IR_VERSION_TAG = 0x08
_TAGS_AFTER_IT = b"\x12\x1a\x22\x28\x32\x3a\x42"  # of a model's other fields


def _sniff(probe: Probe) -> bool:
    start = probe.start
    return len(start) > 2 and start[0] == _IR_VERSION_TAG and start[2] in _TAGS_AFTER_IT


def _parse(path: Path) -> Any:
    return protobuf.parse(schema.model_class(), path.read_bytes())


def _read(path: Path) -> Checkpoint:
    model = _parse(path)
    reader = Reader(path, model)
    program, labels = class_map.cut_off(reader.read())
    entries = {str(entry.key): str(entry.value) for entry in model.metadata_props}
    described = metadata.describe(entries)
    foreign = ProgramModel(
        origin=str(path),
        name=path.stem,
        program=program,
        converters=CONVERTERS,
        run_program=partial(_run, path),
        description=evolve(described, labels=labels or described.labels),
        tolerance=FLOAT16_TOLERANCE if reader.tensors.has_halves else FLOAT32_TOLERANCE,
        find_ending=nms.find_ending,
    )
    return Checkpoint(str(path), "ONNX", program.weights, Layout(conv="OIHW"), foreign=foreign, metadata=entries)


def _run(path: Path, inputs: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
    if not importlib.util.find_spec("onnxruntime"):
        raise CannotRun(f"ONNX Runtime is not installed ({install_command('export')})")
    runtime = backends.import_optional("zoo.onnx.session", "export", "running an ONNX file")
    model = _parse(path)
    _adapt_inputs(model.graph, inputs)
    declared = {value.name for value in model.graph.output}
    for name in names:
        if name not in declared:
            model.graph.output.add(name=name)
    try:
        return list(runtime.run_once(model.SerializeToString(), path.absolute().parent, inputs, names))
    except Exception as error:  # its errors share no class
        raise CannotRun(f"ONNX Runtime cannot run it: {reason(error)}") from error


def _adapt_inputs(graph: Any, inputs: Mapping[str, Array]) -> None:
    """The runtime would ask for an unused input, and would wrap and truncate a picture that it takes as integers."""
    stored = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name not in stored]:
        declared = value.type.tensor_type
        if value.name not in inputs:
            graph.input.remove(value)
        elif declared.elem_type in _INTEGERS and len(declared.shape.dim) > 2:
            declared.elem_type = _FLOAT32
            graph.ClearField("value_info")


FORMAT = FileFormat("ONNX", "an ONNX model", (".onnx",), _sniff, _read)

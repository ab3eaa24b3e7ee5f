"""Writing ONNX files, and running them with ONNX Runtime."""

from pathlib import Path

import onnx
import onnxruntime
from attrs import evolve

from zoo.backends.export_format import Artifact, ExportFormat
from zoo.backends.protocol import Runner
from zoo.base.arrays import narrowed
from zoo.base.process import cpu_count
from zoo.graph.graph import INPUT
from zoo.onnx.model import build


def _write(path: Path, artifact: Artifact) -> None:
    weights = artifact.weights if artifact.rounding else narrowed(artifact.weights, artifact.precision)
    model = build(evolve(artifact, weights=weights))
    onnx.helper.set_model_props(model, artifact.metadata)
    path.write_bytes(model.SerializeToString())
    onnx.checker.check_model(path)


def _open(path: Path, artifact: Artifact) -> Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    options.intra_op_num_threads = cpu_count()
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return lambda batch: list(session.run(None, {INPUT: batch}))


_WEIGHTS_ONLY = "the weights are stored in it, and the arithmetic is float32"
_PRECISIONS = {"float32": "", "float16": _WEIGHTS_ONLY, "bfloat16": _WEIGHTS_ONLY, "int8": ""}
FORMATS = {"onnx": ExportFormat(_write, _open, "NCHW", _PRECISIONS)}

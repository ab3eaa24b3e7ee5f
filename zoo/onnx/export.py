"""Writing ONNX files, and running them with ONNX Runtime."""

from pathlib import Path

import onnx
import onnxruntime
from attrs import evolve

from zoo.backends.export_format import Artifact, ExportFormat
from zoo.backends.protocol import Runner
from zoo.base.arrays import narrowed
from zoo.graph.graph import INPUT
from zoo.onnx.model import build


def _write(path: Path, artifact: Artifact) -> None:
    model = build(evolve(artifact, weights=narrowed(artifact.weights, artifact.precision)))
    onnx.helper.set_model_props(model, artifact.metadata)
    path.write_bytes(model.SerializeToString())
    onnx.checker.check_model(path)


def _open(path: Path, artifact: Artifact) -> Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return lambda batch: list(session.run(None, {INPUT: batch}))


_WEIGHTS_ONLY = "the weights are stored in it, and the arithmetic is float32"
FORMATS = {
    "onnx": ExportFormat(_write, _open, "NCHW", {"float32": "", "float16": _WEIGHTS_ONLY, "bfloat16": _WEIGHTS_ONLY})
}

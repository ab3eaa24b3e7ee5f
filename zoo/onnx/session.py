"""Running someone else's ONNX model in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from zoo.base.arrays import Array

_FATAL = 4  # it raises whatever else it would log
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}  # the others have NumPy's names


def run_once(model: bytes, folder: Path, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
    """`folder` holds its external data. Each input is cast to the type that the model declares."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # the file as it is written
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feeds = {}
    for declared in session.get_inputs():
        dtype = _TYPES.get(declared.type) or declared.type.removeprefix("tensor(").removesuffix(")")
        feeds[declared.name] = np.asarray(inputs[declared.name], dtype)
    return list(session.run(list(outputs), feeds))

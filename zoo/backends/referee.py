"""What runs a model for a check: a backend, or ONNX Runtime where no framework is installed."""

from pathlib import Path

from zoo.backends import lookup as backends
from zoo.backends.eager import eager_runner
from zoo.backends.export_format import Artifact
from zoo.backends.protocol import Runner
from zoo.base.arrays import DataFormat, Weights
from zoo.files.paths import scratch
from zoo.graph.spec import BuiltSpec, ModelSpec

WITHOUT_FRAMEWORK = "onnx"


def every_referee() -> list[str]:
    return backends.installed() or [WITHOUT_FRAMEWORK]


def pick_referee(backend: str | None, preferred: str | None = None) -> str:
    """The user's choice, or else the preferred one if it is installed, or else any."""
    if backend:
        return backends.choose(backend)
    referees = every_referee()
    return preferred if preferred in referees else referees[-1]


def referee_runner(referee: str, spec: ModelSpec, weights: Weights, data_format: DataFormat) -> Runner:
    """It runs the graph as it is, not optimized, and takes a batch and gives maps in `data_format`."""
    if referee != WITHOUT_FRAMEWORK:
        return eager_runner(referee, BuiltSpec(spec, backends.load(referee).DATA_FORMAT), weights, data_format)
    onnx_format = backends.export_format("onnx")
    artifact = Artifact(spec, weights, data_format)
    with scratch() as folder:
        onnx_format.write(Path(folder, "plain.onnx"), artifact)
        return onnx_format.open(Path(folder, "plain.onnx"), artifact)

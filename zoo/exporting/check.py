"""Comparing a written export with the model that it was made from."""

from pathlib import Path

import numpy as np

from zoo.backends import lookup as backends
from zoo.backends.eager import eager_runner
from zoo.backends.export_format import Artifact
from zoo.backends.protocol import Runner
from zoo.base.arrays import PARITY, Array, largest_difference, relayout
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import normalize
from zoo.files.paths import scratch
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.loading.reference import Loaded

TOLERANCES = {"float32": PARITY, "float16": 2e-2, "bfloat16": 1.5e-1}  # those of 16 bits catch only a broken model
_WITHOUT_FRAMEWORK = "onnx"


def pick_referee(backend: str | None, package: str) -> str:
    """What runs the model itself: the user's choice, or else the format's own framework, or else any."""
    installed = backends.installed()
    if backend:
        return backends.choose(backend)
    if package in installed:
        return package
    return installed[-1] if installed else _WITHOUT_FRAMEWORK


def export_difference(exported: Runner, artifact: Artifact, loaded: Loaded, referee: str) -> float:
    """The largest relative difference of any output, on batches of two sizes."""
    batch = relayout(_test_batch(loaded.spec), "NHWC", artifact.data_format)
    expected = artifact.wrap_model(NUMPY, _reference_runner(loaded, referee), "NHWC", batch)
    of_two, of_one = (exported(np.ascontiguousarray(part)) for part in (batch[:2], batch[2:]))
    actual = [np.concatenate(parts) for parts in zip(of_two, of_one, strict=True)]
    return largest_difference(actual, expected)


def _reference_runner(loaded: Loaded, referee: str) -> Runner:
    """Channels last, in and out. With no framework, ONNX Runtime runs the graph as it is, not optimized."""
    if referee != _WITHOUT_FRAMEWORK:
        return eager_runner(referee, BuiltSpec(loaded.spec, "NHWC"), loaded.weights, "NHWC")
    onnx_format = backends.export_formats("onnx")["onnx"]
    artifact = Artifact(loaded.spec, loaded.weights, "NHWC")
    with scratch() as folder:
        onnx_format.write(Path(folder, "plain.onnx"), artifact)
        return onnx_format.open(Path(folder, "plain.onnx"), artifact)


def _test_batch(spec: ModelSpec) -> Array:
    """(3, height, width, channels): pictures with structure at every scale, prepared as the spec says."""
    height, width = spec.input_size
    noise = np.random.default_rng(0).uniform(0, 255, (3, height, width, spec.in_channels))
    rows, columns = np.arange(height)[:, None], np.arange(width)
    pixels = np.mean([noise[:, rows // cell, columns // cell] for cell in (1, 4, 32)], 0)
    return normalize(pixels, spec.preprocessing)

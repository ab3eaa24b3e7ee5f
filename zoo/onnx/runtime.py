"""OpenVINO as a `zoo.backends.protocol.Int8Runtime`. It runs on the CPU."""

import threading
from functools import cache
from typing import Any

import numpy as np
import openvino

from zoo.backends.export_format import Artifact
from zoo.backends.forks import ForkGuard
from zoo.backends.protocol import Offer, Runner, Use
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.process import cpu_count
from zoo.graph.int8 import Rounding
from zoo.graph.spec import ModelSpec, keeps_aspect
from zoo.graph.winograd.choice import Work
from zoo.onnx.model import build

TITLE = "OpenVINO"
DATA_FORMAT: DataFormat = "NHWC"

_HINTS = {"float32": "f32", "bfloat16": "bf16", "float16": "f16", "int8": "f32"}  # it would pick bf16 by itself
_CAPABILITIES = {"float32": "FP32", "bfloat16": "BF16", "float16": "FP16", "int8": "INT8"}
_WINOGRAD_COSTS = {
    "avx512f": Work(products=0.95, cached=18, moved=27, kernel=24, calls=0),
    "avx2": Work(products=1.1, cached=5.9, moved=18, kernel=10, calls=5.1e5),
}
_FIXED_SHAPES = 3  # a fixed shape runs faster; any more share one model with free sizes


@cache
def _core() -> Any:
    return openvino.Core()


_forks = ForkGuard(TITLE, lambda: _core.cache_info().currsize > 0)


def precisions(use: Use) -> Offer:
    present = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return {name: "" for name, capability in _CAPABILITIES.items() if capability in present}


def winograd_costs() -> dict[str, Work]:
    return _WINOGRAD_COSTS


def compile(spec: ModelSpec, weights: Weights, precision: str = "float32", once: bool = False) -> Runner:
    return _compile(Artifact(spec, weights, DATA_FORMAT, precision))


def compile_int8(spec: ModelSpec, weights: Weights, rounding: Rounding) -> Runner:
    return _compile(Artifact(spec, weights, DATA_FORMAT, "int8", rounding=rounding))


def _compile(artifact: Artifact) -> Runner:
    _forks.check()
    model = _read_model(artifact)
    requests: dict[tuple[int, ...] | None, Any] = {}  # by the batch's shape; None serves any
    fixed_shapes = 0 if keeps_aspect(artifact.spec) else _FIXED_SHAPES
    busy = threading.Lock()

    def runner(batch: Array) -> list[Array]:
        with busy:
            gets_fixed_shape = batch.shape in requests or len(requests) < fixed_shapes
            shape = batch.shape if gets_fixed_shape else None
            if shape not in requests:
                requests[shape] = _make_request(model, shape, artifact.precision)
            outputs = requests[shape].infer([np.ascontiguousarray(batch)], share_inputs=True)
            return list(outputs.values())

    return _forks.protect(runner)


def _read_model(artifact: Artifact) -> Any:
    """Large weights go round ONNX, in which they would be copied five times.

    They are copied once, so that no thread of OpenVINO's ever frees memory that is Python's.
    """
    outside: Weights = {}
    model = _core().read_model(build(artifact, outside).SerializeToString())
    image, *stand_ins = model.get_parameters()
    for stand_in in stand_ins:
        array = np.ascontiguousarray(outside.pop(stand_in.get_friendly_name()))
        stand_in.output(0).replace(openvino.op.Constant(array, shared_memory=False).output(0))
    return openvino.Model(model.get_results(), [image])


def _make_request(model: Any, shape: tuple[int, ...] | None, precision: str) -> Any:
    model = model.clone()
    if shape:
        model.reshape(list(shape))
    settings = {"INFERENCE_PRECISION_HINT": _HINTS[precision], "INFERENCE_NUM_THREADS": cpu_count()}
    return _core().compile_model(model, "CPU", settings).create_infer_request()

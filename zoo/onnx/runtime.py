"""OpenVINO as a `zoo.backends.protocol.Runtime`. It runs on the CPU, and quantizes with nncf."""

import io
import logging
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np
import openvino

from zoo.backends.export_format import Artifact
from zoo.backends.forks import ForkGuard
from zoo.backends.lookup import import_optional
from zoo.backends.protocol import Offer, Runner, Use
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.process import cpu_count
from zoo.graph import ops
from zoo.graph.spec import ModelSpec, keeps_aspect
from zoo.onnx.model import build

TITLE = "OpenVINO"
DATA_FORMAT: DataFormat = "NHWC"

_HINTS = {"float32": "f32", "bfloat16": "bf16", "float16": "f16", "int8": "f32"}  # it would pick bf16 by itself
_CAPABILITIES = {"float32": "FP32", "bfloat16": "BF16", "float16": "FP16", "int8": "INT8"}
_FIXED_SHAPES = 3  # a fixed shape runs faster; any more share one model with free sizes


@cache
def _core() -> Any:
    return openvino.Core()


_forks = ForkGuard(TITLE, lambda: _core.cache_info().currsize > 0)


def precisions(use: Use) -> Offer:
    present = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return {name: "" for name, capability in _CAPABILITIES.items() if capability in present}


def compile(spec: ModelSpec, weights: Weights, precision: str = "float32", calibration: Sequence[Array] = ()) -> Runner:
    _forks.check()
    model = _core().read_model(build(Artifact(spec, weights, DATA_FORMAT)).SerializeToString())
    if precision == "int8":
        has_attention = any(
            isinstance(node.op, ops.Attention | ops.CrossAttention | ops.MatMul) for node in spec.graph.nodes
        )
        model = _quantize(model, calibration, has_attention)
    requests: dict[tuple[int, ...] | None, Any] = {}  # by the batch's shape; None serves any
    fixed_shapes = 0 if keeps_aspect(spec) else _FIXED_SHAPES
    busy = threading.Lock()

    def runner(batch: Array) -> list[Array]:
        with busy:
            gets_fixed_shape = batch.shape in requests or len(requests) < fixed_shapes
            shape = batch.shape if gets_fixed_shape else None
            if shape not in requests:
                requests[shape] = _make_request(model, shape, precision)
            outputs = requests[shape].infer([np.ascontiguousarray(batch)], share_inputs=True)
            return list(outputs.values())

    return _forks.protect(runner)


def _make_request(model: Any, shape: tuple[int, ...] | None, precision: str) -> Any:
    model = model.clone()
    if shape:
        model.reshape(list(shape))
    settings = {"INFERENCE_PRECISION_HINT": _HINTS[precision], "INFERENCE_NUM_THREADS": cpu_count()}
    return _core().compile_model(model, "CPU", settings).create_infer_request()


def _quantize(model: Any, calibration: Sequence[Array], has_attention: bool) -> Any:
    nncf = import_optional("nncf", "openvino", "int8")
    kind = nncf.ModelType.TRANSFORMER if has_attention else None  # which spares what its outliers would ruin
    logger = logging.getLogger("nncf")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with redirect_stdout(io.StringIO()):  # its progress bars
            return nncf.quantize(model, nncf.Dataset(calibration), subset_size=len(calibration), model_type=kind)
    finally:
        logger.setLevel(level)

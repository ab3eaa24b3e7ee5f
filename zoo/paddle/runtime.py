"""Running a model on NumPy arrays: eagerly, or through `paddle.inference` with oneDNN."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, nn

from zoo.backend import Runner
from zoo.graph import ops
from zoo.graph.arrays import Array, DataFormat, Weights
from zoo.paddle.model import build
from zoo.process import cpu_count
from zoo.spec import Identity, ModelSpec

DATA_FORMAT: DataFormat = "NCHW"

# Tracing switches the whole process to static mode.
_tracing = threading.Lock()


@contextmanager
def inference_mode(model: nn.Layer) -> Iterator[None]:
    """Like `model.eval()`, but undone afterwards, along with the process-wide mode that `eval` also sets."""
    tracer = paddle.base.framework._dygraph_tracer()
    modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
    tracer_mode = tracer._train_mode
    model.eval()
    try:
        yield
    finally:
        tracer._train_mode = tracer_mode
        for layer, training in modes:
            layer.training = training


def run(model: nn.Layer, batch: Array) -> list[Array]:
    with inference_mode(model), paddle.no_grad():
        outputs = model(paddle.to_tensor(np.ascontiguousarray(batch)))
    return [output.numpy() for output in (outputs if isinstance(outputs, list | tuple) else [outputs])]


def compile(spec: ModelSpec, weights: Weights) -> Runner:
    size = spec.input_size if spec.graph.fixed_size else (None, None)
    signature = [paddle.static.InputSpec([None, spec.in_channels, *size], "float32", "input")]
    with _tracing, tempfile.TemporaryDirectory() as folder:
        model, prefix = build(Identity(spec, DATA_FORMAT), weights), str(Path(folder, "model"))
        with inference_mode(model):
            paddle.jit.save(paddle.jit.to_static(model, signature, full_graph=True), prefix)
        predictor = inference.create_predictor(_config(prefix, spec))
    busy = threading.Lock()

    def runner(batch: Array) -> list[Array]:
        with busy:
            predictor.get_input_handle("input").copy_from_cpu(np.ascontiguousarray(batch))
            predictor.run()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return runner


def _config(prefix: str, spec: ModelSpec) -> inference.Config:
    config = inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_glog_info()
    if paddle.device.get_device().startswith("gpu"):
        config.enable_use_gpu(256, int(paddle.device.get_device().partition(":")[2]))
    else:
        config.enable_onednn()
        if any(isinstance(node.op, ops.Activation) and node.op.function == "leaky_relu" for node in spec.graph.nodes):
            config.delete_pass("conv_activation_onednn_fuse_pass")  # crashes the process on a leaky ReLU
        config.set_cpu_math_library_num_threads(cpu_count())
    return config

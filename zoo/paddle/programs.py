"""Writing a model as an inference program, and opening one in `paddle.inference`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import paddle
from paddle import inference, nn

from zoo.backends.export_format import Artifact
from zoo.backends.final_boxes import choose_boxes
from zoo.backends.forks import ForkGuard
from zoo.backends.protocol import Runner
from zoo.base.arrays import Array, DataFormat
from zoo.base.process import cpu_count
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.spec import BuiltSpec, ModelSpec, keeps_aspect
from zoo.paddle import box_ops, engine_thread, tensor_ops
from zoo.paddle.cards import on_gpu
from zoo.paddle.model import build, inference_mode

_INNER_FORMAT: DataFormat = "NCHW"  # whatever a program takes and gives, because oneDNN gets Paddle's NHWC wrong
_MOST_ONEDNN_AXES = 5  # besides the batch
_MOST_BFLOAT16_PLACES = 256
_GPU_POOL_MB = 256
_CACHED_SHAPES = 2

# Tracing switches the whole process to static mode.
_tracing = threading.Lock()
_forks = ForkGuard("Paddle", lambda: engine_thread.has_started() or _tracing.locked())


class _Program(nn.Layer):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__()
        self.model = build(BuiltSpec(artifact.spec, _INNER_FORMAT), artifact.weights, for_program=True)
        self._artifact = artifact

    def forward(self, x: paddle.Tensor) -> paddle.Tensor | list[paddle.Tensor]:
        if self._artifact.input_dtype != "float32":
            x = x.astype("float32")
        outputs = self._artifact.wrap_model(tensor_ops, self._run_model, _INNER_FORMAT, x)
        if self._artifact.box_choice:
            return choose_boxes(box_ops, outputs[0], outputs[1], self._artifact.box_choice)
        return outputs if self._artifact.spec.returns_list else outputs[0]

    def _run_model(self, x: paddle.Tensor) -> list[paddle.Tensor]:
        return self.model(x) if self._artifact.spec.returns_list else [self.model(x)]


paddle.jit.not_to_static(Artifact.wrap_model)
paddle.jit.not_to_static(choose_boxes)


@contextmanager
def tracing_alone() -> Iterator[None]:
    _forks.check()
    with _tracing:
        yield


def write_program(folder: Path, artifact: Artifact) -> None:
    """model.json and model.pdiparams, as `paddle.jit.load` and `paddle.inference` read them."""
    signature = [paddle.static.InputSpec([None, *artifact.input_shape], artifact.input_dtype, INPUT)]
    with tracing_alone():
        model = _Program(artifact)
        with inference_mode(model):
            paddle.jit.save(paddle.jit.to_static(model, signature, full_graph=True), str(folder / "model"))


def open_program(folder: Path, spec: ModelSpec, precision: str, in_place: bool = True) -> Runner:
    """`in_place` is Paddle's default. Under oneDNN, it can let one reader of a map overwrite it for the others."""
    config = _make_config(folder, spec, precision)
    if not in_place:
        config.delete_pass("inplace_pass")
    with _tracing:
        predictor = engine_thread.call(lambda: inference.create_predictor(config))

    def run_program(batch: Array) -> list[Array]:
        predictor.get_input_handle(INPUT).copy_from_cpu(np.ascontiguousarray(batch))
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return _forks.protect(lambda batch: engine_thread.call(lambda: run_program(batch)))


def call_engine(work: Callable[[], list[Array]]) -> list[Array]:
    """For work that makes a predictor of its own."""
    _forks.check()
    with _tracing:
        return engine_thread.call(work)


def _make_config(folder: Path, spec: ModelSpec, precision: str) -> inference.Config:
    config = inference.Config(str(folder / "model.json"), str(folder / "model.pdiparams"))
    config.disable_glog_info()
    if on_gpu():
        type_names = {"float32": "Float32", "float16": "Half", "bfloat16": "Bfloat16"}
        card = int(paddle.device.get_device().removeprefix("gpu:"))
        config.enable_use_gpu(_GPU_POOL_MB, card, getattr(inference.PrecisionType, type_names[precision]))
        return config
    config.set_cpu_math_library_num_threads(cpu_count())
    if any(len(value.shape) > _MOST_ONEDNN_AXES for value in spec.graph.output_types):
        config.disable_onednn()
        return config
    config.enable_onednn()
    if keeps_aspect(spec):  # or it would keep kernels and a copy of the weights for each size that it meets
        config.set_onednn_cache_capacity(_CACHED_SHAPES)
    if precision == "bfloat16" and not _counts_beyond_bfloat16(spec.graph):
        config.enable_onednn_bfloat16()
    return config


def _counts_beyond_bfloat16(graph: Graph) -> bool:
    """Whether an argmax can give a place that the next op would round. The engine cannot spare single layers."""
    return any(
        graph.input_type(node.name).shape[node.op.axes[0]] > _MOST_BFLOAT16_PLACES
        for node in graph.nodes
        if isinstance(node.op, ops.Reduce) and node.op.function == "argmax"
    )

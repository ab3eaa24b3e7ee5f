"""Running a model on NumPy arrays: eagerly, or through `paddle.inference` with oneDNN."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from attrs import evolve
from paddle import inference, nn

from zoo.backends.export_format import Artifact
from zoo.backends.final_boxes import choose_boxes
from zoo.backends.forks import ForkGuard
from zoo.backends.protocol import Offer, Runner, Use
from zoo.base.arrays import Array, DataFormat, Weights, narrowed
from zoo.base.process import cpu_count, cpu_has_bfloat16
from zoo.files.paths import scratch
from zoo.graph import ops
from zoo.graph.first_token import taking_first_token_early
from zoo.graph.graph import INPUT, Graph
from zoo.graph.spec import BuiltSpec, ModelSpec, keeps_aspect
from zoo.graph.winograd.choice import Work
from zoo.paddle import box_ops, engine_thread, tensor_ops
from zoo.paddle.model import build

TITLE = "Paddle"
DATA_FORMAT: DataFormat = "NCHW"

_NUMBERS_A_MAP = 5e6  # the most that a piece's largest map should hold
_MOST_ONEDNN_AXES = 5  # besides the batch
_MOST_BFLOAT16_PLACES = 256
_GPU_POOL_MB = 256
_CACHED_SHAPES = 2
_ROUNDED_ONLY = "the weights are rounded to float16, and the arithmetic is float32"
# Measured with AVX-512, where tiles gain less. The last two are doubled, since a batch runs in pieces.
_WINOGRAD_COSTS = {"avx2": Work(products=1.6, cached=22, moved=71, kernel=56, calls=1.3e8)}
_TF32_FLAGS = ["FLAGS_cudnn_allow_tf32", "FLAGS_cublas_allow_tf32"]

# Tracing switches the whole process to static mode.
_tracing = threading.Lock()
_forks = ForkGuard(TITLE, lambda: engine_thread.has_started() or _tracing.locked())


def _on_gpu() -> bool:
    return bool(paddle.device.get_device().startswith("gpu"))


def precisions(use: Use) -> Offer:
    """On a CPU, only `paddle.inference` has bfloat16 kernels, and nothing has float16 ones."""
    if use == "train":
        return {"float32": "", "float64": ""}
    offer = {"float32": "", "float16": "" if _on_gpu() else _ROUNDED_ONLY}
    if _on_gpu() or (use == "predict" and cpu_has_bfloat16()):
        offer["bfloat16"] = ""
    if use == "build":
        offer["float64"] = ""
    return offer


@contextmanager
def without_tf32() -> Iterator[None]:
    """Some kernels read Paddle's two switches, and others its two flags."""
    core = paddle.base.core
    cudnn, cublas = core.get_cudnn_switch(), core.get_cublas_switch()
    flags = {}
    with suppress(ValueError):  # only a recent build for CUDA has them
        flags = paddle.get_flags(_TF32_FLAGS)
    core.set_cudnn_switch(False)
    core.set_cublas_switch(False)
    paddle.set_flags(dict.fromkeys(flags, False))
    try:
        yield
    finally:
        core.set_cudnn_switch(cudnn)
        core.set_cublas_switch(cublas)
        paddle.set_flags(flags)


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
    if not isinstance(outputs, list | tuple):
        outputs = [outputs]
    return [output.numpy() for output in outputs]


def devices(model: nn.Layer, batch: Array) -> list[str]:
    with inference_mode(model), paddle.no_grad():
        return [str(output.place) for output in model(paddle.to_tensor(batch))]


def winograd_costs() -> dict[str, Work]:
    return {} if _on_gpu() else _WINOGRAD_COSTS


def compile(spec: ModelSpec, weights: Weights, precision: str = "float32", once: bool = False) -> Runner:
    spec = evolve(spec, graph=taking_first_token_early(spec.graph))
    if once and precision == "float32":
        return partial(run, build(BuiltSpec(spec, DATA_FORMAT), weights))
    with scratch() as folder:
        rounded = narrowed(weights, precision) if precision == "float16" else weights
        write_program(folder, Artifact(spec, rounded, DATA_FORMAT))
        runner = open_program(folder, spec, precision, in_place=False)
    return runner if _on_gpu() else _in_pieces(runner, spec)


def _in_pieces(runner: Runner, spec: ModelSpec) -> Runner:
    """Paddle gets each large map afresh from the operating system, so a few images at a time run faster.

    Each piece reads all the weights, so a model with many gets larger pieces.
    """
    most_numbers = max(_NUMBERS_A_MAP, spec.num_params / 8)
    largest_map = max(math.prod(shape) for shape in spec.graph.shapes.values())
    numbers_a_pixel = largest_map / math.prod(spec.input_size)
    sizes = _PieceSizes()

    def run_pieces(batch: Array) -> list[Array]:
        height, width = batch.shape[2:]
        images_that_fit = most_numbers / (numbers_a_pixel * (height * width))
        largest_piece = 2 ** max(1, int(math.log2(images_that_fit)))  # a power of two, and at least 2
        by_piece = [runner(piece) for piece in sizes.split(batch, largest_piece)]
        by_output = zip(*by_piece, strict=True)
        return [np.concatenate(pieces) for pieces in by_output]

    return run_pieces


class _PieceSizes:
    """For each batch size that it meets, Paddle prepares its kernels and copies the weights, and keeps both for good.

    So it meets only one size from each power of two up to the next: the first that is asked for. A steady size runs
    as it is, and any other is made up of those.
    """

    def __init__(self) -> None:
        self._by_octave: dict[int, int] = {}

    def split(self, batch: Array, largest: int) -> Iterator[Array]:
        while len(batch):
            size = self._pick(min(len(batch), largest))
            yield batch[:size]
            batch = batch[size:]

    def _pick(self, most: int) -> int:
        size = self._by_octave.setdefault(most.bit_length(), most)
        return size if size <= most else self._pick(most // 2)


class _Program(nn.Layer):
    """It computes in NCHW, because oneDNN gets Paddle's NHWC wrong."""

    def __init__(self, artifact: Artifact) -> None:
        super().__init__()
        self.model = build(BuiltSpec(artifact.spec, DATA_FORMAT), artifact.weights, for_program=True)
        self._artifact = artifact

    def forward(self, x: paddle.Tensor) -> paddle.Tensor | list[paddle.Tensor]:
        if self._artifact.input_dtype != "float32":
            x = x.astype("float32")
        outputs = self._artifact.wrap_model(tensor_ops, self._run_model, DATA_FORMAT, x)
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
    if _on_gpu():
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


def set_inference_mode(model: nn.Layer) -> None:
    """Like `model.eval()`, without the process-wide mode that `eval` also sets."""
    for layer in model.sublayers(include_self=True):
        layer.training = False

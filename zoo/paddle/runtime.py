"""Running a model on NumPy arrays: eagerly, or through `paddle.inference` with oneDNN."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import paddle
from attrs import evolve
from paddle import nn

from zoo.backends.export_format import Artifact
from zoo.backends.protocol import Offer, Runner, Use
from zoo.base.arrays import Array, DataFormat, Weights, narrowed
from zoo.base.process import cpu_has_bfloat16
from zoo.files.paths import scratch
from zoo.graph.first_token import taking_first_token_early
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.winograd.choice import Work
from zoo.paddle.cards import on_gpu
from zoo.paddle.model import build, inference_mode
from zoo.paddle.programs import open_program, write_program

TITLE = "Paddle"
DATA_FORMAT: DataFormat = "NCHW"

_NUMBERS_A_MAP = 5e6  # the most that a piece's largest map should hold
_ROUNDED_ONLY = "the weights are rounded to float16, and the arithmetic is float32"
# Measured with AVX-512, where tiles gain less. The last two are doubled, since a batch runs in pieces.
_WINOGRAD_COSTS = {"avx2": Work(products=1.6, cached=22, moved=71, kernel=56, calls=1.3e8)}
_TF32_FLAGS = ["FLAGS_cudnn_allow_tf32", "FLAGS_cublas_allow_tf32"]


def precisions(use: Use) -> Offer:
    """On a CPU, only `paddle.inference` has bfloat16 kernels, and nothing has float16 ones."""
    if use == "train":
        return {"float32": "", "float64": ""}
    offer = {"float32": "", "float16": "" if on_gpu() else _ROUNDED_ONLY}
    if on_gpu() or (use == "predict" and cpu_has_bfloat16()):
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
    return {} if on_gpu() else _WINOGRAD_COSTS


def compile(spec: ModelSpec, weights: Weights, precision: str = "float32", once: bool = False) -> Runner:
    spec = evolve(spec, graph=taking_first_token_early(spec.graph))
    if once and precision == "float32":
        return partial(run, build(BuiltSpec(spec, DATA_FORMAT), weights))
    with scratch() as folder:
        rounded = narrowed(weights, precision) if precision == "float16" else weights
        write_program(folder, Artifact(spec, rounded, DATA_FORMAT))
        runner = open_program(folder, spec, precision, in_place=False)
    return runner if on_gpu() else _in_pieces(runner, spec)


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

"""Running a converted model beside its foreign original."""

import logging

import numpy as np

from zoo.backends import lookup as backends
from zoo.backends.eager import eager_runner, without_tf32
from zoo.base.arrays import PARITY, Array, largest_difference, relayout
from zoo.base.errors import CheckFailed
from zoo.data.preprocessing import normalize
from zoo.graph.adapt import with_outputs
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.values import Shape
from zoo.loading.reference import Loaded
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import CannotRun, try_lift

log = logging.getLogger(__name__)


def check_parity(checkpoint: Checkpoint, result: Loaded) -> float | None:
    """The largest relative difference on any installed backend; None if there is no original that can be run.

    Raises CheckFailed where they differ.
    """
    lifted = try_lift(checkpoint.foreign)
    if lifted is None:
        return None
    spec, graph = result.spec, result.spec.graph
    if _interface(lifted.spec) != _interface(spec):
        log.warning("the result was not compared with %s, since it has another input or head.", checkpoint.origin)
        return None
    batch = relayout(_test_batch(spec), "NHWC", "NCHW")
    original, source = lifted.original, lifted.spec.graph
    # A softmax or sigmoid can hide a large difference or blow up a tiny one, so what it reads is compared in its place.
    try:
        with without_tf32(backends.installed()):
            shown = [source.logits(i) in original.layers for i in range(len(source.outputs))]
            expected = original.run(batch, [source.logits(i) if s else source.outputs[i] for i, s in enumerate(shown)])
    except CannotRun as error:
        log.warning("the result was not compared with %s, because %s.", checkpoint.origin, error)
        return None
    layers = [graph.logits(i) if s and source.link_function(i) else graph.outputs[i] for i, s in enumerate(shown)]
    built = BuiltSpec(with_outputs(spec, layers), "NHWC")
    largest = 0.0
    for backend in backends.installed():
        outputs = eager_runner(backend, built, result.weights, "NCHW")(batch)
        largest = max(largest, *map(_difference_by_example, outputs, expected))
    if largest > PARITY:
        raise CheckFailed(
            f"the result differs from {checkpoint.origin} by {largest:.1e} of the largest output, and parity allows "
            f"{PARITY:.0e}. Nothing was written. If you named a model, check its cfg fields."
        )
    return largest


def _interface(spec: ModelSpec) -> tuple[Shape, list[int]]:
    """The input's shape, and the width of each output."""
    return spec.graph.input_shape, [output.channels for output in spec.graph.output_types]


def _test_batch(spec: ModelSpec) -> Array:
    """(2, height, width, channels): random pixels as the spec prepares them, and unit noise in case that is wrong."""
    rng = np.random.default_rng(0)
    shape = (*spec.input_size, spec.in_channels)
    pixels = normalize(rng.integers(0, 256, shape), spec.preprocessing)
    return np.stack([pixels, rng.standard_normal(shape, np.float32)])


def _difference_by_example(actual: Array, expected: Array) -> float:
    """Each example is held to its own scale. A 1x1 map may stand for a vector."""
    if actual.size == expected.size:
        actual = actual.reshape(expected.shape)
    return largest_difference(actual, expected)

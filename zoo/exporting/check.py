"""Comparing a written export with the model that it was made from."""

from functools import partial

import numpy as np

from zoo.backends.export_format import Artifact
from zoo.backends.protocol import Runner
from zoo.backends.referee import referee_runner
from zoo.base.arrays import PARITY, Array, relayout
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import normalize
from zoo.graph.agreement import layer_difference, stepped_layers
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Loaded

TOLERANCES = {"float32": PARITY, "float16": 2e-2, "bfloat16": 1.5e-1}  # those of 16 bits catch only a broken model


def export_difference(exported: Runner, artifact: Artifact, loaded: Loaded, referee: str) -> float:
    """The largest relative difference of any output, on batches of two sizes."""
    batch = relayout(_test_batch(loaded.spec), "NHWC", artifact.data_format)
    expected = artifact.wrap_model(NUMPY, referee_runner(referee, loaded.spec, loaded.weights, "NHWC"), "NHWC", batch)
    of_two, of_one = (exported(np.ascontiguousarray(part)) for part in (batch[:2], batch[2:]))
    actual = [np.concatenate(parts) for parts in zip(of_two, of_one, strict=True)]
    graph = loaded.spec.graph
    stepped = stepped_layers(graph)
    if artifact.postprocess:
        is_stepped = [bool(stepped)] * len(expected)
    else:
        is_stepped = [name in stepped for name in graph.outputs]
    return max(map(partial(layer_difference, tolerance=TOLERANCES[artifact.precision]), actual, expected, is_stepped))


def _test_batch(spec: ModelSpec) -> Array:
    """(3, height, width, channels): pictures with structure at every scale, prepared as the spec says."""
    height, width = spec.input_size
    noise = np.random.default_rng(0).uniform(0, 255, (3, height, width, spec.in_channels))
    rows, columns = np.arange(height)[:, None], np.arange(width)
    pixels = np.mean([noise[:, rows // cell, columns // cell] for cell in (1, 4, 32)], 0)
    return normalize(pixels, spec.preprocessing)

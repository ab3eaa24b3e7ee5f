"""Comparing a written export with the model that it was made from."""

from functools import partial

import numpy as np

from zoo.backends.export_format import Artifact
from zoo.backends.protocol import Runner
from zoo.backends.referee import referee_runner
from zoo.base.arrays import PARITY, Array, relayout
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import normalize
from zoo.graph import agreement
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Loaded

TOLERANCES = {"float32": PARITY, "float16": 2e-2, "bfloat16": 1.5e-1}  # those of 16 bits catch only a broken model


def compare_export(exported: Runner, artifact: Artifact, loaded: Loaded, referee: str) -> tuple[float, bool]:
    """The largest relative difference of any output, on batches of two sizes; and whether the export is right."""
    tolerance = TOLERANCES[artifact.precision]
    graph = loaded.spec.graph
    stepped = agreement.stepped_layers(graph)
    batch = relayout(_test_batch(loaded.spec), "NHWC", artifact.data_format)
    model = partial(artifact.wrap_model, NUMPY, referee_runner(referee, loaded.spec, loaded.weights, "NHWC"), "NHWC")
    expected = model(batch)
    is_stepped = [name in stepped for name in graph.outputs]
    are_probabilities = [agreement.logits_of(graph, name) is not None for name in graph.outputs]
    if artifact.postprocess:
        is_stepped = [any(is_stepped)] * len(expected)
        are_probabilities = [all(are_probabilities)] * len(expected)

    def find_gaps(actual: list[Array]) -> list[float]:
        actual = [
            agreement.forgive_underflow(ours, theirs) if forgives else ours
            for ours, theirs, forgives in zip(actual, expected, are_probabilities, strict=True)
        ]
        return list(map(partial(agreement.layer_difference, tolerance=tolerance), actual, expected, is_stepped))

    of_two, of_one = (exported(np.ascontiguousarray(part)) for part in (batch[:2], batch[2:]))
    gaps = find_gaps([np.concatenate(parts) for parts in zip(of_two, of_one, strict=True)])
    if max(gaps) <= tolerance:
        return max(gaps), True
    noises = find_gaps(model(agreement.nudged(batch)))  # of float32, so that it excuses no loss of precision
    large = [(gap, noise) for gap, noise in zip(gaps, noises, strict=True) if gap > tolerance]
    return max(gaps), all(agreement.excuse_as_rounding("an output", gap, noise) for gap, noise in large)


def _test_batch(spec: ModelSpec) -> Array:
    """(3, height, width, channels): pictures with structure at every scale, prepared as the spec says."""
    height, width = spec.input_size
    noise = np.random.default_rng(0).uniform(0, 255, (3, height, width, spec.in_channels))
    rows, columns = np.arange(height)[:, None], np.arange(width)
    pixels = np.mean([noise[:, rows // cell, columns // cell] for cell in (1, 4, 32)], 0)
    return normalize(pixels, spec.preprocessing)

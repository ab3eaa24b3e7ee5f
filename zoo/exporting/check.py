"""Comparing a written export with the model that it was made from."""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import evolve, frozen

from zoo.backends.export_format import PIXELS, Artifact
from zoo.backends.protocol import Runner
from zoo.backends.referee import referee_runner
from zoo.base.arrays import PARITY, Array, difference, relayout
from zoo.base.errors import CheckFailed
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import normalize
from zoo.exporting import box_check
from zoo.graph import agreement
from zoo.graph.graph import Graph
from zoo.graph.int8 import Int8Model
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Loaded
from zoo.quantization.simulation import Simulation

log = logging.getLogger(__name__)

# Those of 16 bits catch only a broken model. That of int8 is on top of what its rounding explains.
TOLERANCES = {"float32": PARITY, "float16": 2e-2, "bfloat16": 1.5e-1, "int8": 2e-2}
_PICTURES = 3
_INT8_NUDGES = (0.0, 0.05, 0.1, 0.2)  # each makes other values round the other way
_INT8_MARGIN = 3


@frozen(eq=False)
class Test:
    """A float32 batch for an export, and the model as a function of it. `rounded` is the same in simulated int8."""

    batch: Array
    graph: Graph
    model: Runner
    rounded: Runner | None


def prepare_test(
    artifact: Artifact, loaded: Loaded, referee: str, int8: Int8Model | None, typical: list[Array]
) -> Test:
    """int8 is only right for pictures like the `typical` pixels, so those are taken where there are any."""
    spec, takes_pixels = loaded.spec, artifact.input_dtype == PIXELS

    def as_exported(model: Runner) -> Runner:
        scaled = (lambda pixels: model(normalize(pixels, spec.preprocessing))) if takes_pixels else model
        return partial(artifact.wrap_model, NUMPY, scaled, "NHWC")

    fitting = [pixels for pixels in typical if pixels.shape[:2] == spec.input_size]
    pixels = np.stack((fitting * _PICTURES)[:_PICTURES]) if fitting else _make_pictures(spec)
    batch = np.rint(pixels.astype(np.float32)) if takes_pixels else normalize(pixels, spec.preprocessing)
    model = as_exported(referee_runner(referee, spec, loaded.weights, "NHWC"))
    rounded = as_exported(Simulation.of_int8(int8).run_batch) if int8 else None
    return Test(relayout(batch, "NHWC", artifact.data_format), spec.graph, model, rounded)


def compare_export(exported: Runner, artifact: Artifact, test: Test) -> tuple[float, bool]:
    """The largest relative difference of any output, on batches of two sizes; and whether the export is right."""
    tolerance = TOLERANCES[artifact.precision]
    batch, graph, model = test.batch, test.graph, test.model
    stepped = agreement.stepped_layers(graph)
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

    gaps = find_gaps(_run_in_two_sizes(exported, artifact, batch))
    if max(gaps) <= tolerance:
        return max(gaps), True
    if test.rounded:
        explained = np.max([find_gaps(test.rounded(agreement.nudged(batch, each))) for each in _INT8_NUDGES], 0)
        return max(gaps), math.isfinite(max(gaps)) and bool((gaps <= tolerance + _INT8_MARGIN * explained).all())
    noises = find_gaps(model(agreement.nudged(batch)))  # of float32, so that it excuses no loss of precision
    large = [(gap, noise) for gap, noise in zip(gaps, noises, strict=True) if gap > tolerance]
    return max(gaps), all(agreement.excuse_as_rounding("an output", gap, noise) for gap, noise in large)


def compare_boxes(
    exported: Runner, artifact: Artifact, test: Test, export_trial: Callable[[Artifact], Runner]
) -> tuple[float, bool]:
    """As `compare_export`, for an export that gives final boxes.

    A trained detector finds nothing in the test pictures. Then a trial export with a lower threshold is compared too.
    The candidates of int8 are too far from the model's to be told apart. So they come from a trial export without the
    choice, which is compared with the model first.
    """
    assert artifact.box_choice is not None
    tolerance = TOLERANCES[artifact.precision]
    batch, model, candidate_gap = test.batch, test.model, 0.0
    if test.rounded:
        decoding = evolve(artifact, box_choice=None)
        decoder = export_trial(decoding)
        candidate_gap, is_right = compare_export(decoder, decoding, test)
        if not is_right:
            return candidate_gap, False
        model = partial(_run_in_two_sizes, decoder, decoding)
    expected = model(batch)
    pictures = list(map(box_check.Candidates, *expected))
    runners = {artifact.box_choice: exported}
    if trial := box_check.pick_trial_choice(artifact.box_choice, pictures):
        runners[trial] = export_trial(evolve(artifact, box_choice=trial))
    cases = [
        (box_check.Answer(*outputs), candidates, choice)
        for choice, runner in runners.items()
        for candidates, *outputs in zip(pictures, *_run_in_two_sizes(runner, artifact, batch), strict=True)
    ]
    if not any(answer.count for answer, _, _ in cases):
        log.warning("the test pictures have no box at any threshold, so try the export on a picture of your own.")
    gap = max(box_check.measure_gap(*case) for case in cases)
    if gap > tolerance:
        noise = max(map(difference, model(agreement.nudged(batch)), expected))
        if not agreement.excuse_as_rounding("an output", gap, noise):
            return gap, False
    for case in cases:
        if fault := box_check.find_fault(*case, max(gap, tolerance)):
            raise CheckFailed(
                f"the export of {artifact.spec.name} was not written, because {fault}. Choose another format, or give "
                "--decode in place of --nms."
            )
    return max(gap, candidate_gap), True


def _run_in_two_sizes(exported: Runner, artifact: Artifact, batch: Array) -> list[Array]:
    of_two, of_one = (exported(np.ascontiguousarray(part, artifact.input_dtype)) for part in (batch[:2], batch[2:]))
    return [np.concatenate(parts) for parts in zip(of_two, of_one, strict=True)]


def _make_pictures(spec: ModelSpec) -> Array:
    """(3, height, width, channels): pixels with structure at every scale."""
    height, width = spec.input_size
    noise = np.random.default_rng(0).uniform(0, 255, (_PICTURES, height, width, spec.in_channels))
    rows, columns = np.arange(height)[:, None], np.arange(width)
    return np.asarray(np.mean([noise[:, rows // cell, columns // cell] for cell in (1, 4, 32)], 0))

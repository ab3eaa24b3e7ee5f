"""Comparing a written export with the model that it was made from."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import evolve

from zoo.backends.export_format import Artifact
from zoo.backends.protocol import Runner
from zoo.backends.referee import referee_runner
from zoo.base.arrays import PARITY, Array, difference, relayout
from zoo.base.errors import CheckFailed
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import normalize
from zoo.exporting import box_check
from zoo.graph import agreement
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Loaded

log = logging.getLogger(__name__)

TOLERANCES = {"float32": PARITY, "float16": 2e-2, "bfloat16": 1.5e-1}  # those of 16 bits catch only a broken model


def compare_export(exported: Runner, artifact: Artifact, loaded: Loaded, referee: str) -> tuple[float, bool]:
    """The largest relative difference of any output, on batches of two sizes; and whether the export is right."""
    tolerance = TOLERANCES[artifact.precision]
    graph = loaded.spec.graph
    stepped = agreement.stepped_layers(graph)
    batch, model = _prepare_test(artifact, loaded, referee)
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

    gaps = find_gaps(_run_in_two_sizes(exported, batch))
    if max(gaps) <= tolerance:
        return max(gaps), True
    noises = find_gaps(model(agreement.nudged(batch)))  # of float32, so that it excuses no loss of precision
    large = [(gap, noise) for gap, noise in zip(gaps, noises, strict=True) if gap > tolerance]
    return max(gaps), all(agreement.excuse_as_rounding("an output", gap, noise) for gap, noise in large)


def compare_boxes(
    exported: Runner, artifact: Artifact, loaded: Loaded, referee: str, export_trial: Callable[[Artifact], Runner]
) -> tuple[float, bool]:
    """As `compare_export`, for an export that gives final boxes.

    A trained detector finds nothing in the test pictures. Then a trial export with a lower threshold is compared too.
    """
    assert artifact.box_choice is not None
    tolerance = TOLERANCES[artifact.precision]
    batch, model = _prepare_test(artifact, loaded, referee)
    expected = model(batch)
    pictures = list(map(box_check.Candidates, *expected))
    runners = {artifact.box_choice: exported}
    if trial := box_check.pick_trial_choice(artifact.box_choice, pictures):
        runners[trial] = export_trial(evolve(artifact, box_choice=trial))
    cases = [
        (box_check.Answer(*outputs), candidates, choice)
        for choice, runner in runners.items()
        for candidates, *outputs in zip(pictures, *_run_in_two_sizes(runner, batch), strict=True)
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
                f"the export of {loaded.spec.name} was not written, because {fault}. Choose another format, or give "
                "--decode in place of --nms."
            )
    return gap, True


def _prepare_test(artifact: Artifact, loaded: Loaded, referee: str) -> tuple[Array, Runner]:
    """A batch for the export, and the model as a function of it."""
    batch = relayout(_test_batch(loaded.spec), "NHWC", artifact.data_format)
    model = referee_runner(referee, loaded.spec, loaded.weights, "NHWC")
    return batch, partial(artifact.wrap_model, NUMPY, model, "NHWC")


def _run_in_two_sizes(exported: Runner, batch: Array) -> list[Array]:
    of_two, of_one = (exported(np.ascontiguousarray(part)) for part in (batch[:2], batch[2:]))
    return [np.concatenate(parts) for parts in zip(of_two, of_one, strict=True)]


def _test_batch(spec: ModelSpec) -> Array:
    """(3, height, width, channels): pictures with structure at every scale, prepared as the spec says."""
    height, width = spec.input_size
    noise = np.random.default_rng(0).uniform(0, 255, (3, height, width, spec.in_channels))
    rows, columns = np.arange(height)[:, None], np.arange(width)
    pixels = np.mean([noise[:, rows // cell, columns // cell] for cell in (1, 4, 32)], 0)
    return normalize(pixels, spec.preprocessing)

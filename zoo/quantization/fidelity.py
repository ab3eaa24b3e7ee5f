"""Comparing int8 with float32 on pictures that the calibration has not seen, and telling the user."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from zoo.base.errors import ZooError, abridge
from zoo.data.preprocessing import Frame
from zoo.graph.int8 import Fidelity, Int8Model
from zoo.graph.spec import ModelSpec
from zoo.quantization.calibration import Sample
from zoo.quantization.sensitivity import measure_error
from zoo.quantization.simulation import LAYOUT, Simulation, Values, as_batch, in_threads
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Answer, Selection
from zoo.tasks.task import Task

log = logging.getLogger(__name__)

LEAST_AGREEMENT = 0.9
MOST_ERROR = 0.2


def measure_fidelity(
    spec: ModelSpec, exact: Simulation, rounded: Simulation, samples: Sequence[Sample], ends: Sequence[str]
) -> Fidelity:
    graph = exact.graph

    def run_all(simulation: Simulation) -> list[Values]:
        return in_threads(lambda sample: simulation.run(as_batch(sample, spec), (*ends, *graph.outputs)), samples)

    def answer(task: Task, values: Values, frame: Frame) -> Answer:
        outputs = graph.relayout_outputs([values[name] for name in graph.outputs], LAYOUT, "NHWC")
        return task.summarize_answer(task.answer([output[0] for output in outputs], frame, Selection(top_k=1)))

    actual, expected = run_all(rounded), run_all(exact)
    agreement = None
    if task := _find_task(spec):
        agreement = fmean(
            task.agree(answer(task, ours, sample.frame), answer(task, theirs, sample.frame))
            for ours, theirs, sample in zip(actual, expected, samples, strict=True)
        )
    return Fidelity(len(samples), agreement, math.sqrt(measure_error(actual, expected, ends)))


def _find_task(spec: ModelSpec) -> Task | None:
    with suppress(ZooError):  # a model that gives no answers can be quantized all the same
        return tasks.of(spec)
    return None


def report(name: str, model: Int8Model) -> None:
    """Log which layers are float32, and the agreement. That is a warning if it is low or unknown."""
    floats, fidelity = model.float_layers, model.fidelity
    count = len(model.rounding.steps)
    kept = f" These stay in float32: {abridge(floats)}." if floats else ""
    level = logging.INFO if count else logging.WARNING
    log.log(level, "%d of the %d layers of %s compute in int8.%s", count, count + len(floats), name, kept)
    if fidelity is None:
        log.warning(
            "the agreement of int8 with float32 is unknown: one image leaves none to hold out. Give 50 or more."
        )
    elif fidelity.error > MOST_ERROR or (fidelity.agreement is not None and fidelity.agreement < LEAST_AGREEMENT):
        log.warning(
            "%s. That is low. Score int8 with `zoo eval` before you use it, and try more images, or more typical ones.",
            _describe(fidelity),
        )
    else:
        log.info("%s.", _describe(fidelity))


def _describe(fidelity: Fidelity) -> str:
    images = f"{fidelity.pictures} held-out image{'s' if fidelity.pictures > 1 else ''}"
    error = f"the outputs differ by {fidelity.error:.1%} of their spread"
    if fidelity.agreement is None:
        return f"agreement with float32 on {images}: {error}"
    return f"agreement with float32: {fidelity.agreement:.1%} of {images} keep their answer, and {error}"

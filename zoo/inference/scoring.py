"""One pass of a Predictor over a labelled data set."""

import time
from typing import Any

import numpy as np
from attrs import Factory, define, evolve

from zoo.base.arrays import Array
from zoo.base.progress import bar
from zoo.data.dataset import Dataset
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import Frame, framed
from zoo.inference.predictor import Predictor
from zoo.tasks import lookup as tasks
from zoo.tasks.protocol import Prediction, Scores, Selection


@define
class Trace:
    """Each picture's best answer, and each batch's images a second."""

    answers: list[tuple[Prediction, ...]] = Factory(list)
    speeds: list[float] = Factory(list)


def score(
    predictor: Predictor, dataset: Dataset, batch_size: int, keep: Selection, trace: Trace | None = None
) -> Scores:
    """The data set is aligned with the model."""
    spec, task = predictor.spec, tasks.of(predictor.spec)

    def load(indices: list[int]) -> tuple[Array, list[Frame], Any]:
        images, frames = zip(*(framed(dataset[index].picture, spec) for index in indices), strict=True)
        return (
            np.stack(images),
            list(frames),
            (np.array if task.NAME != "detection" else list)([dataset[index].target for index in indices]),
        )

    scorer, batches = task.scorer(spec, dataset, keep), batched(range(len(dataset)), batch_size)
    with bar("scoring", len(dataset), unit="image") as shown:
        # Reading ahead would take cores from the model while it is timed.
        for images, frames, targets in map(load, batches) if trace else prefetched(load, batches, 2):
            if trace and not trace.speeds:
                predictor._outputs(images)  # the first call compiles
            start = time.perf_counter()
            outputs = predictor._outputs(images)
            if trace:
                if len(frames) == min(batch_size, len(dataset)):  # a short last batch would be compiled anew
                    trace.speeds.append(len(frames) / (time.perf_counter() - start))
                best = evolve(keep, top_k=1)
                trace.answers += [
                    task.decode(spec, own, frame, best) for frame, *own in zip(frames, *outputs, strict=True)
                ]
            scorer.add(outputs, frames, targets)
            shown.update(len(frames))
    return scorer.result()

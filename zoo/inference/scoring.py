"""One pass of a model over a labelled data set."""

import time

import numpy as np
from attrs import Factory, define, evolve, frozen

from zoo.base.arrays import Array
from zoo.base.progress import bar
from zoo.data.dataset import Dataset
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import Frame, preprocess_with_frame
from zoo.inference.compiled import CompiledModel
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Prediction, Scores, Selection


@define
class Trace:
    """What comparing precisions needs: each picture's best answer, and each batch's images a second."""

    answers: list[tuple[Prediction, ...]] = Factory(list)
    speeds: list[float] = Factory(list)


@frozen(eq=False)
class _Batch:
    inputs: Array  # (batch, height, width, channels)
    frames: list[Frame]
    targets: list[Array]


def score(
    model: CompiledModel, dataset: Dataset, batch_size: int, keep: Selection, trace: Trace | None = None
) -> Scores:
    """The data set is aligned with the model. A trace is filled in on the way."""
    task = tasks.of(model.spec)
    task.check_scorable(dataset)
    scorer = task.scorer(dataset, keep)

    def load(indices: list[int]) -> _Batch:
        examples = [dataset[index] for index in indices]
        inputs, frames = zip(*(preprocess_with_frame(example.picture, model.spec) for example in examples), strict=True)
        return _Batch(np.stack(inputs), list(frames), [example.target for example in examples])

    def run_traced(batch: _Batch, trace: Trace) -> list[Array]:
        if not trace.speeds:
            model.run_for_task(batch.inputs)  # the first call compiles
        start = time.perf_counter()
        outputs = model.run_for_task(batch.inputs)
        if len(batch.inputs) == min(batch_size, len(dataset)):  # a short last batch would be compiled anew
            trace.speeds.append(len(batch.inputs) / (time.perf_counter() - start))
        for frame, *own_outputs in zip(batch.frames, *outputs, strict=True):
            trace.answers.append(task.answer(own_outputs, frame, evolve(keep, top_k=1)))
        return outputs

    indices = batched(range(len(dataset)), batch_size)
    # Reading ahead would take cores from the model while it is timed.
    batches = map(load, indices) if trace else prefetched(load, indices, 2)
    with bar("scoring", len(dataset), unit="image") as shown:
        for batch in batches:
            outputs = run_traced(batch, trace) if trace else model.run_for_task(batch.inputs)
            scorer.add(outputs, batch.frames, batch.targets)
            shown.update(len(batch.inputs))
    return scorer.result()

"""One pass of a model over a labelled data set."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from attrs import Factory, define, evolve, frozen

from zoo.base.arrays import Array
from zoo.base.progress import bar
from zoo.data.dataset import Dataset
from zoo.data.images import UnreadableImage
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import Frame, preprocess_with_frame
from zoo.graph.spec import ModelSpec
from zoo.inference.compiled import CompiledModel
from zoo.inference.skipping import Faults, SkippedPictures
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Answer, Scores, Selection


@define
class Trace:
    """What comparing precisions needs: each picture's best answer, and each batch's images a second."""

    answers: dict[int, Answer] = Factory(dict)  # by the example's number
    speeds: list[float] = Factory(list)


@frozen(eq=False)
class Scored:
    """One example, with the model's outputs for it."""

    number: int  # in the data set
    outputs: list[Array]  # without the batch axis
    frame: Frame
    target: Array


@frozen(eq=False)
class _Input:
    number: int  # in the data set
    image: Array  # (height, width, channels)
    frame: Frame
    target: Array


def score(
    model: CompiledModel,
    dataset: Dataset,
    batch_size: int,
    keep: Selection,
    skipped: SkippedPictures,
    trace: Trace | None = None,
    watchers: Sequence[Callable[[Scored], None]] = (),
) -> Scores:
    """The data set is aligned with the model. `skipped` and a trace are filled in on the way.

    Each watcher is called with each example.
    """
    task = tasks.of(model.spec)
    task.check_scorable(dataset)
    scorer = task.scorer(dataset, keep)
    batch_size = model.limit_batch(batch_size)

    def run_traced(batch: list[_Input], images: list[Array], trace: Trace) -> list[Array]:
        is_first = not trace.speeds
        if is_first:
            model.run_for_task(images)  # the first call compiles
        start = time.perf_counter()
        outputs = model.run_for_task(images)
        if is_first or len(batch) == batch_size:  # a short last batch would be compiled anew
            trace.speeds.append(len(batch) / (time.perf_counter() - start))
        for item, *own_outputs in zip(batch, *outputs, strict=True):
            answer = task.answer(own_outputs, item.frame, evolve(keep, top_k=1))
            trace.answers[item.number] = task.summarize_answer(answer)
        return outputs

    # Reading ahead would take cores from the model while it is timed.
    inputs = _read_inputs(dataset, model.spec, batch_size, skipped, reads_ahead=trace is None)
    with bar("scoring", len(dataset), unit="image") as shown:
        for batch in batched(inputs, batch_size):
            images = [item.image for item in batch]
            outputs = run_traced(batch, images, trace) if trace else model.run_for_task(images)
            scorer.add(outputs, [item.frame for item in batch], [item.target for item in batch])
            for watch in watchers:
                for item, *own_outputs in zip(batch, *outputs, strict=True):
                    watch(Scored(item.number, own_outputs, item.frame, item.target))
            shown.update(len(batch))
    if skipped.numbers:
        task.check_scorable(dataset.subset(np.array(skipped.others())))
    return scorer.result()


def _read_inputs(
    dataset: Dataset, spec: ModelSpec, batch_size: int, skipped: SkippedPictures, reads_ahead: bool
) -> Iterator[_Input]:
    """Those that can be read. The others are added to `skipped`."""

    def read(numbers: list[int]) -> tuple[list[_Input], Faults]:
        inputs, faults = [], {}
        for number in numbers:
            try:
                example = dataset[number]
                image, frame = preprocess_with_frame(example.picture, spec)
            except UnreadableImage as error:
                faults[number] = str(error)
            else:
                inputs.append(_Input(number, image, frame, example.target))
        return inputs, faults

    batches = batched(skipped.others(), batch_size)
    for inputs, faults in prefetched(read, batches, 2) if reads_ahead else map(read, batches):
        skipped.add(faults)
        yield from inputs

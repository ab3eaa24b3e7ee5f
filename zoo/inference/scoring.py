"""One pass of a model over a labelled data set."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from attrs import Factory, define, evolve, frozen

from zoo.base.arrays import Array
from zoo.base.progress import bar
from zoo.data.dataset import Dataset
from zoo.data.images import UnreadableImage
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import Frame, preprocess_with_frame
from zoo.graph.spec import ModelSpec
from zoo.inference.compiled import ReadyModel
from zoo.inference.skipping import Faults, SkippedPictures
from zoo.tasks.results import Answer, Scores, Selection
from zoo.tasks.task import Task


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
class Input:
    """One example, ready for the model."""

    number: int  # in the data set
    image: Array  # (height, width, channels)
    frame: Frame
    target: Array


@frozen(eq=False)
class Outputs:
    """A batch of examples, with a batch of each of the model's outputs."""

    numbers: list[int]
    outputs: list[Array]
    frames: list[Frame]
    targets: list[Array]

    @classmethod
    def of(cls, inputs: Sequence[Input], outputs: list[Array]) -> "Outputs":
        numbers = [item.number for item in inputs]
        return cls(numbers, outputs, [item.frame for item in inputs], [item.target for item in inputs])

    def examples(self) -> Iterator[Scored]:
        for number, frame, target, *outputs in zip(self.numbers, self.frames, self.targets, *self.outputs, strict=True):
            yield Scored(number, outputs, frame, target)


def score(
    task: Task,
    dataset: Dataset,
    batches: Iterable[Outputs],
    keep: Selection,
    skipped: SkippedPictures,
    trace: Trace | None = None,
    watchers: Sequence[Callable[[Scored], None]] = (),
) -> Scores:
    """The data set is aligned with the model. `batches` fill in `skipped` as they come, and this a trace's answers.

    Each watcher is called with each example.
    """
    task.check_scorable(dataset)
    scorer = task.scorer(dataset, keep)
    for batch in batches:
        scorer.add(batch.outputs, batch.frames, batch.targets)
        for example in batch.examples():
            if trace:
                answer = task.answer(example.outputs, example.frame, evolve(keep, top_k=1))
                trace.answers[example.number] = task.summarize_answer(answer)
            for watch in watchers:
                watch(example)
    if skipped.numbers:
        task.check_scorable(dataset.subset(np.array(skipped.others())))
    return scorer.result()


def run_over(
    model: ReadyModel, dataset: Dataset, batch_size: int, skipped: SkippedPictures, trace: Trace | None = None
) -> Iterator[Outputs]:
    """The outputs for each example that can be read. `skipped` and a trace's speeds are filled in on the way."""
    batch_size = model.limit_batch(batch_size)
    run = partial(model.run_for_task, usual_count=min(batch_size, len(dataset)))

    def run_timed(images: list[Array], speeds: list[float]) -> list[Array]:
        is_first = not speeds
        if is_first:
            run(images)  # the first call compiles
        start = time.perf_counter()
        outputs = run(images)
        if is_first or len(images) == batch_size:  # a short last batch would be compiled anew
            speeds.append(len(images) / (time.perf_counter() - start))
        return outputs

    # Reading ahead would take cores from the model while it is timed.
    inputs = _read_inputs(dataset, model.spec, batch_size, skipped, reads_ahead=trace is None)
    with bar("scoring", len(dataset), unit="image") as shown:
        for batch in batched(inputs, batch_size):
            images = [item.image for item in batch]
            yield Outputs.of(batch, run_timed(images, trace.speeds) if trace else run(images))
            shown.update(len(batch))


def read_input(dataset: Dataset, number: int, spec: ModelSpec) -> Input:
    """Raises UnreadableImage."""
    example = dataset[number]
    image, frame = preprocess_with_frame(example.picture, spec)
    return Input(number, image, frame, example.target)


def _read_inputs(
    dataset: Dataset, spec: ModelSpec, batch_size: int, skipped: SkippedPictures, reads_ahead: bool
) -> Iterator[Input]:
    """Those that can be read. The others are added to `skipped`."""

    def read(numbers: list[int]) -> tuple[list[Input], Faults]:
        inputs, faults = [], {}
        for number in numbers:
            try:
                inputs.append(read_input(dataset, number, spec))
            except UnreadableImage as error:
                faults[number] = str(error)
        return inputs, faults

    batches = batched(skipped.others(), batch_size)
    for inputs, faults in prefetched(read, batches, 2) if reads_ahead else map(read, batches):
        skipped.add(faults)
        yield from inputs

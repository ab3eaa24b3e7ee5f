"""How a model is scored on a split: by its own outputs, or by the vote of each embedding's nearest neighbours."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.data.dataset import Dataset
from zoo.data.splits import Splits
from zoo.inference.compiled import ReadyModel
from zoo.inference.embeddings import Embeddings
from zoo.inference.scoring import Outputs, Trace, run_over
from zoo.inference.skipping import SkippedPictures
from zoo.tasks.embedding.neighbours import NEIGHBOURS, NOT_AMONG_THEM, Voters, VoteTask
from zoo.tasks.embedding.task import EmbeddingTask
from zoo.tasks.task import Task

log = logging.getLogger(__name__)


@frozen(eq=False)
class Trial:
    """`run` gives what `task` scores. It fills in the skipped pictures, and the speeds of a trace."""

    split: str
    task: Task
    dataset: Dataset  # aligned with the task
    as_read: Dataset  # the same examples, with the data's own classes
    run: Callable[[ReadyModel, SkippedPictures, Trace | None], Iterator[Outputs]]


def plan_trials(task: Task, splits: Splits, names: Sequence[str], batch_size: int, most_skipped: int) -> list[Trial]:
    """One for each of these splits."""
    if isinstance(task, EmbeddingTask):
        return list(map(_Election(task, splits, names, batch_size, most_skipped).plan, names))
    return [_plan_own_outputs(name, task, splits[name].in_order_of_ids(), batch_size) for name in names]


def _plan_own_outputs(name: str, task: Task, as_read: Dataset, batch_size: int) -> Trial:
    dataset = task.align(as_read)

    def run(model: ReadyModel, skipped: SkippedPictures, trace: Trace | None) -> Iterator[Outputs]:
        return run_over(model, dataset, batch_size, skipped, trace)

    return Trial(name, task, dataset, as_read, run)


class _Election:
    """The train split votes. Where there is none, or it is scored itself, the other pictures of a split vote."""

    def __init__(self, task: Task, splits: Splits, names: Sequence[str], batch_size: int, most_skipped: int) -> None:
        self._splits = splits
        self._batch_size = batch_size
        self._most_skipped = most_skipped
        used = [name for name in ("train", *names) if name in splits]
        self._classes = tuple(dict.fromkeys(label for name in used for label in splits[name].classes))
        if len(self._classes) < 2:
            raise ZooError(
                f"{splits.path} has fewer than two classes, so nearest neighbours give no score. Give class folders, "
                "or for the embeddings alone, use `zoo predict --out FILE.npz`."
            )
        self._task = VoteTask.among(task.spec, self._classes)
        self._train_voters: dict[ReadyModel, Voters] = {}

    def plan(self, name: str) -> Trial:
        dataset = self._aligned(name)
        by_train = name != "train" and "train" in self._splits
        if by_train:
            train = self._aligned("train")
            own_numbers = _find_in(train, dataset)
            self._warn_of_unknown_classes(train, dataset, name)
            run = partial(self._run_with_train, dataset, train, own_numbers)
            electors = len(train) - int(np.any(own_numbers != NOT_AMONG_THEM))
        else:
            run = partial(self._run_alone, dataset)
            electors = len(dataset) - 1
        if electors < 1:
            raise ZooError(f"{self._splits.path} has too few images to find a neighbour for those of {name}. Add some.")
        log.info(
            "each image of %s gets the class that its %d nearest neighbours vote for, among the %s. Nearness is the "
            "cosine, and nearer ones count more.",
            name,
            min(NEIGHBOURS, electors),
            "training images" if by_train else f"other images of {name}",
        )
        return Trial(name, self._task, dataset, self._splits[name], run)

    def _aligned(self, name: str) -> Dataset:
        dataset = self._splits[name]
        index_of = {label: index for index, label in enumerate(self._classes)}
        indices = np.array([index_of[label] for label in dataset.classes])
        return dataset.with_targets(indices.__getitem__, self._classes)

    def _warn_of_unknown_classes(self, train: Dataset, dataset: Dataset, name: str) -> None:
        if unknown := np.setdiff1d(_classes_of(dataset), _classes_of(train)).tolist():
            labels = abridge(self._classes[index] for index in unknown)
            log.warning(
                "%s has classes without a training image, so their images all count as wrong: %s.", name, labels
            )

    def _run_alone(
        self, dataset: Dataset, model: ReadyModel, skipped: SkippedPictures, trace: Trace | None
    ) -> Iterator[Outputs]:
        embeddings = self._embed(model, dataset, skipped, trace)
        voters = self._as_voters(embeddings, dataset)
        own_numbers = np.arange(len(dataset))
        return (_vote(voters, batch, own_numbers) for batch in embeddings.batches(self._batch_size))

    def _run_with_train(
        self,
        dataset: Dataset,
        train: Dataset,
        own_numbers: Array,
        model: ReadyModel,
        skipped: SkippedPictures,
        trace: Trace | None,
    ) -> Iterator[Outputs]:
        if model not in self._train_voters:
            embeddings = self._embed(model, train, SkippedPictures(train, self._most_skipped), None)
            self._train_voters[model] = self._as_voters(embeddings, train)
        batches = run_over(model, dataset, self._batch_size, skipped, trace)
        return (_vote(self._train_voters[model], batch, own_numbers) for batch in batches)

    def _embed(self, model: ReadyModel, dataset: Dataset, skipped: SkippedPictures, trace: Trace | None) -> Embeddings:
        embeddings = Embeddings(model.spec, dataset)
        embeddings.add(run_over(model, dataset, self._batch_size, skipped, trace))
        return embeddings

    def _as_voters(self, embeddings: Embeddings, dataset: Dataset) -> Voters:
        return Voters(embeddings.vectors, _classes_of(dataset), embeddings.is_known, len(self._classes))


def _vote(voters: Voters, batch: Outputs, own_numbers: Array) -> Outputs:
    embeddings = batch.outputs[0].reshape(len(batch.numbers), -1)
    logits = voters.vote(embeddings, own_numbers[batch.numbers])
    if not np.isfinite(logits).any(axis=1).all():
        raise ZooError("too few images can be read for each to have a neighbour. Mend them, or add some.")
    return evolve(batch, outputs=[logits])


def _classes_of(dataset: Dataset) -> Array:
    return np.fromiter(dataset.targets(), np.int64, len(dataset))


def _find_in(train: Dataset, dataset: Dataset) -> Array:
    """The number that each picture's file has in the train split, where it is listed in both."""
    numbers = {os.path.realpath(path): number for number, path in enumerate(train.paths()) if path}
    files = (os.path.realpath(path) if path else "" for path in dataset.paths())
    return np.array([numbers.get(file, NOT_AMONG_THEM) for file in files])

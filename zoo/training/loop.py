"""The training loop."""

import logging
import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from zoo.backends import lookup as backends
from zoo.backends.precision import pick_precision
from zoo.backends.protocol import Trainer, WorkerGroup
from zoo.base.errors import CheckFailed, ZooError
from zoo.base.progress import Timer, bar
from zoo.graph.spec import BuiltSpec
from zoo.inference.skipping import SkippedPictures, TooManyUnreadable, name_example
from zoo.loading.reference import names_stored_model
from zoo.optimization.averaging import SmoothedMean
from zoo.training.batches import Batch, Batches, Step, StepReader
from zoo.training.bookkeeper import Bookkeeper
from zoo.training.folder import EVENTS, RunFolder
from zoo.training.frozen_trunk import EmbeddedBatches, find_frozen_trunk
from zoo.training.learner import Learner
from zoo.training.loader import read_ahead
from zoo.training.preparation import Plan
from zoo.training.state import digest
from zoo.training.tensorboard import open_curves
from zoo.training.timetable import make_timetable
from zoo.training.user_loss import adopt_loss

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_NOTES = 20


class Loop:
    """Every worker takes the steps. The first also validates and writes.

    Making one checks that the backend has the recipe's precision, and starts nothing.
    """

    def __init__(self, plan: Plan, backend_name: str, group: WorkerGroup, folder: RunFolder) -> None:
        self._plan = plan
        self._state = plan.state
        self._progress = plan.state.progress
        self._recipe = recipe = plan.state.progress.recipe
        self._backend_name = backend_name
        self._backend = backends.load(backend_name)
        self._precision = pick_precision(self._backend, "train", recipe.precision)
        self._group = group
        self._folder = folder
        self._trunk = find_frozen_trunk(plan, backend_name, self._precision)
        self._batches = self._make_reader()
        self._timetable = make_timetable(recipe, self._batches.steps_an_epoch)
        self._lost_train = SkippedPictures(plan.train, recipe.data.max_bad_records, self._progress.lost_train)
        self._since_note = Timer()
        self.interrupted = False  # on this worker or another

    def _make_reader(self) -> StepReader[Any]:
        plan, group = self._plan, self._group
        fields = plan.train, plan.task, self._recipe, plan.sizes, self._backend.DATA_FORMAT, group.size, group.rank
        if self._trunk:
            return EmbeddedBatches(*fields, trunk=self._trunk)
        return Batches(*fields, transform=plan.objects.transform)

    @property
    def _leads(self) -> bool:
        return self._group.rank == 0

    def run(self, is_interrupted: Callable[[], bool]) -> list[float]:
        """Train to the end, or until interrupted. Returns the loss of each step taken."""
        events = self._folder.path / EVENTS if self._recipe.tensorboard and self._leads else None
        with open_curves(events, self._progress.step) as curves:
            books = Bookkeeper(self._plan, self._timetable, self._backend_name, self._folder, curves, self._trunk)
            return self._train(books, is_interrupted)

    def _train(self, books: Bookkeeper, is_interrupted: Callable[[], bool]) -> list[float]:
        step = self._progress.step
        reason = books.reason_to_stop()  # as every worker knows it
        if self._leads and books.owes_validation():
            books.save(closes_epoch=True)
        if reason or step >= self._timetable.end:
            log.info("this run has reached its end, at step %d%s.", step, f": {reason}" if reason else "")
            return []
        if self._leads:
            self._note_frozen_trunk()
        if step == 0 and names_stored_model(self._recipe.model) and self._leads:
            books.log_starting_scores()
        with closing(self._make_trainer()) as trainer:
            learner = Learner(trainer, self._group, self._state, self._plan.tensors)
            self._check_workers_agree(learner)
            if learner.any_worker(bool(books.reason_to_stop())):  # after a validation that was owed
                return []
            return self._take_steps(learner, books, is_interrupted)

    def _note_frozen_trunk(self) -> None:
        if self._trunk:
            log.info("the trunk is frozen and nothing is augmented, so each image's embedding is computed once.")
        elif self._recipe.freeze_trunk:
            log.info(
                "the frozen trunk runs in every step. With no augmentation or dropout before the head, it need not."
            )

    def _make_trainer(self) -> Trainer:
        plan, layout = self._plan, self._backend.DATA_FORMAT
        loss = plan.task.loss(plan.task_settings, layout)
        if plan.objects.loss is not None:
            loss = adopt_loss(plan.objects.loss, plan.task, loss)
        spec = plan.task.training_spec()
        if self._trunk:
            spec = self._trunk.head_of(spec)
        return self._backend.Trainer(
            BuiltSpec(spec, layout),
            self._state.weights,
            loss,
            plan.tensors.frozen_layers.intersection(spec.graph.layers),
            self._precision,
            self._recipe.mode == "graph",
        )

    def _check_workers_agree(self, learner: Learner) -> None:
        """Workers that start from different states would average gradients that do not belong together."""
        if self._group.size > 1 and not learner.same_on_workers(digest(self._state)):
            raise ZooError(
                f"the workers differ in their recipe, data, weights or step; this one is at step "
                f"{self._progress.step}. Give each the same command and files, and to resume, the same checkpoint."
            )

    def _take_steps(self, learner: Learner, books: Bookkeeper, is_interrupted: Callable[[], bool]) -> list[float]:
        progress, timetable = self._progress, self._timetable
        steps = range(progress.step, timetable.end)
        losses = []
        recent_loss = SmoothedMean()
        with (
            closing(read_ahead(self._batches, self._plan, steps, lambda: self._lost_train.numbers)) as reads,
            bar("training", timetable.end, hidden=not self._leads, initial=progress.step, unit="step") as shown,
        ):
            for step, read in zip(steps, reads, strict=True):
                batches = self._usable_batches(learner, books, step, read)
                rate = timetable.curve.rate(step)
                loss = learner.step(batches, rate, step)
                self._check(math.isfinite(loss), f"the loss is {loss} at step {step + 1}")
                losses.append(loss)
                books.count_step(loss, rate)
                recent_loss.update(loss)
                shown.set_postfix_str(f"loss {recent_loss.value:.3f}", refresh=False)
                shown.update()
                if shown.disable:  # a log file gets no bar
                    self._note_progress(recent_loss.value)
                self.interrupted = learner.any_worker(is_interrupted())
                closes_epoch = timetable.closes_epoch(progress.step)
                may_end = closes_epoch or self.interrupted
                if self._leads and (may_end or books.is_save_due()):
                    shown.clear()
                    self._save(learner, books, closes_epoch)
                # Asking also keeps the others from leaving while the first still saves.
                if may_end and learner.any_worker(self.interrupted or bool(books.reason_to_stop())):
                    break
        return losses

    def _usable_batches(self, learner: Learner, books: Bookkeeper, step: int, read: Step[Any]) -> list[Batch]:
        """The step's batches, once every worker knows of the pictures that failed in it."""
        train, lost = self._plan.train, self._lost_train
        if read.skipped != lost.numbers:  # it was read ahead, before an earlier step's fault was known
            read = self._batches.of_step(step, lost.numbers)
        faults = dict(read.faults)
        for number in learner.union_over_workers(read.faults, len(train)):
            faults.setdefault(number, f"another worker cannot read {name_example(train, number)}.")
        try:
            lost.add(faults)
        except TooManyUnreadable as error:
            if self._leads:
                self._save(learner, books, closes_epoch=False)
            learner.any_worker(True)  # waits for the save
            raise ZooError(f"{error} The run is saved at step {step}, for --resume.") from None
        self._progress.lost_train = tuple(sorted(lost.numbers))
        return list(map(self._batches.complete, read.batches))

    def _note_progress(self, loss: float) -> None:
        if self._leads and self._since_note.seconds > _SECONDS_BETWEEN_NOTES:
            self._since_note.restart()
            log.info("step %d/%d: loss %.3f", self._progress.step, self._timetable.end, loss)

    def _check(self, is_finite: bool, fault: str) -> None:
        if not is_finite:
            raise CheckFailed(
                f"{fault}, so the run stopped. {self._folder.checkpoint} holds the last good state. "
                "Lower learning_rate, or set clip_norm, in a new run."
            )

    def _save(self, learner: Learner, books: Bookkeeper, closes_epoch: bool) -> None:
        learner.copy_into(self._state)
        is_finite = all(np.isfinite(array).all() for array in self._state.weights.values())
        self._check(is_finite, f"the weights are not finite after step {self._progress.step}")
        books.save(closes_epoch, self.interrupted)

"""The training loop."""

import gc
import logging
import math
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from zoo.backends import lookup as backends
from zoo.backends.precision import pick_precision
from zoo.backends.protocol import WorkerGroup
from zoo.base.errors import CheckFailed, ZooError
from zoo.base.progress import bar
from zoo.data.prefetch import prefetched
from zoo.graph.spec import BuiltSpec
from zoo.inference.compiled import CompiledModel
from zoo.inference.scoring import score
from zoo.inference.skipping import SkippedPictures, TooManyUnreadable, name_example
from zoo.loading.reference import names_stored_model
from zoo.optimization.averaging import SmoothedMean
from zoo.tasks.results import Selection, format_score
from zoo.training.batches import Batch, Batches, Step
from zoo.training.folder import RunFolder
from zoo.training.learner import Learner
from zoo.training.preparation import Plan
from zoo.training.state import digest

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PLOTS = 20
_SECONDS_BETWEEN_NOTES = 20


class _Timer:
    def __init__(self, seconds: float = 0.0) -> None:
        self._start = time.monotonic() - seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def restart(self) -> None:
        self._start = time.monotonic()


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
        self._batches = Batches(
            plan.train, plan.task, recipe, plan.sizes, self._backend.DATA_FORMAT, group.size, group.rank
        )
        self._lost_train = SkippedPictures(plan.train, recipe.data.max_bad_records, self._progress.lost_train)
        self._steps_a_validation = self._batches.steps_an_epoch * recipe.validate_every
        self._curve = recipe.schedule.curve(self._batches.steps)
        self._end = min(self._batches.steps, recipe.max_steps or self._batches.steps)
        self._since_start = _Timer(self._progress.seconds)
        self._since_save = _Timer()
        self._since_plot = _Timer()
        self._since_note = _Timer()
        self.interrupted = False  # on this worker or another

    @property
    def _leads(self) -> bool:
        return self._group.rank == 0

    def run(self, is_interrupted: Callable[[], bool]) -> list[float]:
        """Train to the end, or until interrupted. Returns the loss of each step taken."""
        recipe, task = self._recipe, self._plan.task
        is_done = self._progress.step >= self._end or self._is_on_target()
        if self._leads and self._owes_validation():
            self._write(closes_epoch=True)
        if is_done:
            log.info("this run has reached its end, at step %d.", self._progress.step)
            return []
        starts_from_file = self._progress.step == 0 and names_stored_model(recipe.model)
        if starts_from_file and self._leads and (scores := self._validate()):
            log.info("before training%s", _list_scores(scores))
        layout = self._backend.DATA_FORMAT
        trainer = self._backend.Trainer(
            BuiltSpec(task.training_spec(), layout),
            self._state.weights,
            task.loss(self._plan.task_settings, layout),
            self._plan.tensors.frozen_layers,
            self._precision,
            recipe.mode == "graph",
        )
        with closing(trainer):
            learner = Learner(trainer, self._group, self._state, self._plan.tensors)
            self._check_workers_agree(learner)
            return self._take_steps(learner, is_interrupted)

    def _check_workers_agree(self, learner: Learner) -> None:
        """Workers that start from different states would average gradients that do not belong together."""
        if self._group.size > 1 and not learner.same_on_workers(digest(self._state)):
            raise ZooError(
                f"the workers differ in their recipe, data, weights or step; this one is at step "
                f"{self._progress.step}. Give each the same command and files, and to resume, the same checkpoint."
            )

    def _take_steps(self, learner: Learner, is_interrupted: Callable[[], bool]) -> list[float]:
        progress = self._progress
        steps = range(progress.step, self._end)
        losses = []
        recent_loss = SmoothedMean()
        with bar("training", self._end, hidden=not self._leads, initial=progress.step, unit="step") as shown:
            for step, read in zip(steps, prefetched(self._read_step, steps, 2), strict=True):
                batches = self._usable_batches(learner, step, read)
                loss = learner.step(batches, self._curve.rate(step), step)
                self._check(math.isfinite(loss), f"the loss is {loss} at step {step + 1}")
                losses.append(loss)
                progress.count_step(loss)
                recent_loss.update(loss)
                shown.set_postfix_str(f"loss {recent_loss.value:.3f}", refresh=False)
                shown.update()
                if shown.disable:  # a log file gets no bar
                    self._note_progress(recent_loss.value)
                self.interrupted = learner.any_worker(is_interrupted())
                closes_epoch = self._is_at_epochs_end()
                is_save_due = self._since_save.seconds >= 60 * self._recipe.checkpoint_minutes
                if self._leads and (closes_epoch or self.interrupted or is_save_due):
                    shown.clear()
                    self._save(learner, closes_epoch)
                # Asking also keeps the others from leaving while the first still saves.
                if (closes_epoch or self.interrupted) and learner.any_worker(self.interrupted or self._is_on_target()):
                    break
        return losses

    def _read_step(self, step: int) -> Step:
        return self._batches.of_step(step, self._lost_train.numbers)

    def _usable_batches(self, learner: Learner, step: int, read: Step) -> list[Batch]:
        """The step's batches, once every worker knows of the pictures that failed in it."""
        train, lost = self._plan.train, self._lost_train
        if read.skipped != lost.numbers:  # it was read ahead, before an earlier step's fault was known
            read = self._read_step(step)
        faults = dict(read.faults)
        for number in learner.union_over_workers(read.faults, len(train)):
            faults.setdefault(number, f"another worker cannot read {name_example(train, number)}.")
        try:
            lost.add(faults)
        except TooManyUnreadable as error:
            if self._leads:
                self._save(learner, closes_epoch=False)
            learner.any_worker(True)  # waits for the save
            raise ZooError(f"{error} The run is saved at step {step}, for --resume.") from None
        self._progress.lost_train = tuple(sorted(lost.numbers))
        return read.batches

    def _note_progress(self, loss: float) -> None:
        if self._leads and self._since_note.seconds > _SECONDS_BETWEEN_NOTES:
            self._since_note.restart()
            log.info("step %d/%d: loss %.3f", self._progress.step, self._end, loss)

    def _check(self, is_finite: bool, fault: str) -> None:
        if not is_finite:
            raise CheckFailed(
                f"{fault}, so the run stopped. {self._folder.checkpoint} holds the last good state. "
                "Lower learning_rate, or set clip_norm, in a new run."
            )

    def _is_on_target(self) -> bool:
        target, best = self._recipe.target_accuracy, self._progress.best
        return target is not None and best is not None and best >= target

    def _is_at_epochs_end(self) -> bool:
        return self._progress.step % self._steps_a_validation == 0 or self._progress.step == self._end

    def _owes_validation(self) -> bool:
        """Whether the run stopped because this step's validation failed."""
        progress = self._progress
        last_validated = progress.history[-1]["step"] if progress.history else 0
        return self._is_at_epochs_end() and last_validated < progress.step

    def _save(self, learner: Learner, closes_epoch: bool) -> None:
        learner.copy_into(self._state)
        is_finite = all(np.isfinite(array).all() for array in self._state.weights.values())
        self._check(is_finite, f"the weights are not finite after step {self._progress.step}")
        self._write(closes_epoch)

    def _write(self, closes_epoch: bool) -> None:
        progress = self._progress
        try:
            is_best = closes_epoch and self._close_epoch()
        except BaseException:  # a validation that fails must not cost the training before it
            self._folder.save(self._state)
            raise
        progress.seconds = self._since_start.seconds
        is_last = self.interrupted or progress.step == self._end or self._is_on_target()
        plot = is_last or self._since_plot.seconds > _SECONDS_BETWEEN_PLOTS
        if plot:
            self._since_plot.restart()
        self._folder.save(self._state, is_best, plot)
        self._since_save.restart()
        if self.interrupted:
            log.warning("saved at step %d. Go on with --resume.", progress.step)

    def _close_epoch(self) -> bool:
        """Add a row to the history, and return whether these weights are the best so far."""
        progress = self._progress
        epoch = progress.step / self._batches.steps_an_epoch
        total_loss, num_steps = progress.epoch_loss
        loss = total_loss / num_steps
        scores = self._validate()
        seconds = self._since_start.seconds
        row = {
            "epoch": epoch,
            "step": progress.step,
            "learning_rate": self._curve.rate(progress.step - 1),
            "loss": loss,
            **scores,
            "seconds": round(seconds, 1),
        }
        progress.history += (row,)
        if progress.step % self._steps_a_validation == 0:  # one that max_steps cut short goes on when the run does
            progress.epoch_loss = 0.0, 0.0
        time_left = divmod(seconds / progress.step * (self._end - progress.step), 60)
        summary = round(epoch, 2), self._recipe.epochs, loss, _list_scores(scores)
        log.info("epoch %g/%d: loss %.4f%s, %d:%02d left", *summary, *time_left)
        metric = self._plan.task.METRIC
        if scores and progress.best is not None and scores[metric] < progress.best:
            return False
        progress.best = scores.get(metric)
        return True

    def _validate(self) -> dict[str, float]:
        if self._plan.val is None:
            return {}
        model = CompiledModel(self._state.final_model(), self._backend_name)
        lost = SkippedPictures(self._plan.val, self._recipe.data.max_bad_records, self._progress.lost_val)
        try:
            return score(model, self._plan.val, self._recipe.batch_size, Selection(), lost).overall
        finally:
            self._progress.lost_val = tuple(sorted(lost.numbers))
            del model
            gc.collect()  # its traced graph holds a copy of the weights, in a cycle


def _list_scores(scores: dict[str, float]) -> str:
    return "".join(f", {name} {format_score(name, value)}" for name, value in scores.items())

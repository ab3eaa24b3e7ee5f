"""The training loop."""

import gc
import logging
import math
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
from attrs import evolve

from zoo.backends.lookup import Backend, WorkerGroup
from zoo.backends.precision import granted, resolved
from zoo.base.errors import CheckFailed
from zoo.base.progress import bar
from zoo.data.prefetch import prefetched
from zoo.graph.spec import BuiltSpec
from zoo.inference.predictor import Predictor
from zoo.inference.scoring import score
from zoo.loading.reference import is_file
from zoo.loading.resolve import Assembly
from zoo.optimization.averaging import SmoothedMean
from zoo.tasks.protocol import Selection
from zoo.training.batches import Batches
from zoo.training.folder import RunFolder
from zoo.training.learner import Learner
from zoo.training.preparation import Plan, frozen_layers

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PLOTS = _SECONDS_BETWEEN_NOTES = 20


def precision_for(backend: Backend, wanted: str) -> str:
    offered = dict.fromkeys(backend.precisions(), "")
    return granted(resolved(wanted, offered), offered, f"{backend.TITLE} on this machine", "train")


def _listed(scores: dict[str, float]) -> str:
    return "".join(f", {key} {value:.2%}" for key, value in scores.items())


class Loop:
    """Every worker takes the steps. The first also validates and writes."""

    def __init__(
        self, plan: Plan, backend: Backend, backend_name: str, worker_group: WorkerGroup, folder: RunFolder
    ) -> None:
        self._plan, self._state, self._progress = plan, plan.state, plan.state.progress
        self._backend, self._backend_name, self._worker_group, self._folder = (
            backend,
            backend_name,
            worker_group,
            folder,
        )
        self._recipe = self._progress.recipe
        self._batches = Batches(
            plan.train, plan.state.spec, self._recipe, backend.DATA_FORMAT, worker_group.size, worker_group.rank
        )
        self._period = self._batches.steps_an_epoch * self._recipe.validate_every
        self._curve = self._recipe.curve(self._batches.steps)
        self._end = min(self._batches.steps, self._recipe.max_steps or self._batches.steps)
        self.interrupted = False  # on this worker or another
        self._began = time.monotonic() - self._progress.seconds
        self._saved = self._plotted = self._noted = time.monotonic()

    def run(self, interrupted: Callable[[], bool]) -> list[float]:
        """Train to the end, or until `interrupted`. Returns the loss of each step taken."""
        if self._progress.step >= self._end or self._on_target():
            log.info("this run has reached its end, at step %d.", self._progress.step)
            return []
        continues = self._progress.step == self._worker_group.rank == 0 and is_file(self._recipe.model)
        if continues and (scores := self._validate()):
            log.info("before training%s", _listed(scores))
        recipe, built = self._recipe, BuiltSpec(self._state.spec, self._backend.DATA_FORMAT)
        spec, loss = recipe.task_module.objective(built, recipe.label_smoothing, recipe.ignore_threshold)
        frozen, precision = frozen_layers(recipe, spec), precision_for(self._backend, recipe.precision)
        trainer = self._backend.Trainer(
            evolve(built, spec=spec), self._state.weights, loss, frozen, precision, recipe.mode == "graph"
        )
        with closing(trainer):
            return self._steps(Learner(trainer, self._worker_group, self._state), interrupted)

    def _steps(self, learner: Learner, interrupted: Callable[[], bool]) -> list[float]:
        progress, losses, recent = self._progress, [], SmoothedMean()
        steps = range(progress.step, self._end)
        with bar("training", self._end, self._worker_group.rank > 0, initial=progress.step, unit="step") as shown:
            for step, batches in zip(steps, prefetched(self._batches.of_step, steps, 2), strict=True):
                losses.append(loss := learner.step(batches, self._curve.rate(step), step))
                self._check(math.isfinite(loss), f"the loss is {loss} at step {step + 1}")
                progress.step = step + 1
                progress.epoch_loss = progress.epoch_loss[0] + loss, progress.epoch_loss[1] + 1
                recent.update(loss)
                shown.set_postfix_str(f"loss {recent.value:.3f}", refresh=False)
                shown.update()
                if (
                    shown.disable
                    and not self._worker_group.rank
                    and time.monotonic() - self._noted > _SECONDS_BETWEEN_NOTES
                ):
                    self._noted = time.monotonic()  # a log file gets no bar
                    log.info("step %d/%d: loss %.3f", progress.step, self._end, recent.value)
                stop = self.interrupted = learner.agree(interrupted())
                closes_epoch = progress.step % self._period == 0 or progress.step == self._end
                due = time.monotonic() - self._saved >= 60 * self._recipe.checkpoint_minutes
                if self._worker_group.rank == 0 and (closes_epoch or stop or due):
                    shown.clear()
                    self._save(learner, closes_epoch, stop)
                if stop or (closes_epoch and learner.agree(self._on_target())):
                    break
        return losses

    def _check(self, finite: bool, what: str) -> None:
        if not finite:
            raise CheckFailed(
                f"{what}, so the run stopped. {self._folder.checkpoint} holds the last good state. "
                "Lower learning_rate, or set clip_norm, in a new run."
            )

    def _on_target(self) -> bool:
        target, best = self._recipe.target_accuracy, self._progress.best
        return target is not None and best is not None and best >= target

    def _save(self, learner: Learner, closes_epoch: bool, stopping: bool) -> None:
        progress = self._progress
        learner.export(self._state)
        finite = all(np.isfinite(array).all() for array in self._state.weights.values())
        self._check(finite, f"the weights are not finite after step {progress.step}")
        try:
            best = closes_epoch and self._close_epoch()
        except BaseException:  # a validation that fails must not cost the training before it
            self._folder.save(self._state)
            raise
        progress.seconds = time.monotonic() - self._began
        last = stopping or progress.step == self._end or self._on_target()
        if plot := last or time.monotonic() - self._plotted > _SECONDS_BETWEEN_PLOTS:
            self._plotted = time.monotonic()
        self._folder.save(self._state, best, plot)
        self._saved = time.monotonic()
        if stopping:
            log.warning("saved at step %d. Go on with --resume.", progress.step)

    def _close_epoch(self) -> bool:
        """Add a row to the history, and return whether these weights are the best so far."""
        progress, epoch = self._progress, self._progress.step / self._batches.steps_an_epoch
        loss, scores = progress.epoch_loss[0] / progress.epoch_loss[1], self._validate()
        seconds = time.monotonic() - self._began
        row = {
            "epoch": epoch,
            "step": progress.step,
            "learning_rate": self._curve.rate(progress.step - 1),
            "loss": loss,
        }
        progress.history += (row | scores | {"seconds": round(seconds, 1)},)
        if progress.step % self._period == 0:
            progress.epoch_loss = 0.0, 0.0
        left = seconds / progress.step * (self._end - progress.step)
        log.info(
            "epoch %g/%d: loss %.4f%s, %d:%02d left",
            round(epoch, 2),
            self._recipe.epochs,
            loss,
            _listed(scores),
            *divmod(left, 60),
        )
        metric = self._recipe.task_module.METRIC
        if scores and progress.best is not None and scores[metric] < progress.best:
            return False
        progress.best = scores.get(metric)
        return True

    def _validate(self) -> dict[str, float]:
        if self._plan.val is None:
            return {}
        predictor = Predictor(Assembly(self._state.spec, self._state.final_weights, []), backend=self._backend_name)
        try:
            return score(predictor, self._plan.val, self._recipe.batch_size, Selection()).overall
        finally:
            del predictor
            gc.collect()  # its traced graph holds a copy of the weights, in a cycle

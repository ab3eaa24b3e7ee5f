"""What happens between the steps of a run: validating, the history, saving, and the user's callbacks."""

import gc
import logging
from collections.abc import Iterator
from functools import partial

from zoo.backends import lookup as backends
from zoo.base.progress import Timer
from zoo.data.dataset import Dataset
from zoo.inference.compiled import CompiledModel
from zoo.inference.scoring import Outputs, run_over, score
from zoo.inference.skipping import SkippedPictures
from zoo.tasks.results import Selection, format_score
from zoo.training.callbacks import Event, build_for_inference
from zoo.training.folder import RunFolder
from zoo.training.frozen_trunk import FrozenTrunk
from zoo.training.preparation import Plan
from zoo.training.tensorboard import Curves
from zoo.training.timetable import Timetable

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PLOTS = 20


class Bookkeeper:
    """Only the first worker has it validate and write."""

    def __init__(
        self,
        plan: Plan,
        timetable: Timetable,
        backend: str,
        folder: RunFolder,
        curves: Curves,
        trunk: FrozenTrunk | None,
    ) -> None:
        self._plan = plan
        self._state = plan.state
        self._progress = plan.state.progress
        self._recipe = plan.state.progress.recipe
        self._timetable = timetable
        self._backend = backend
        self._folder = folder
        self._curves = curves
        self._trunk = trunk
        self._since_start = Timer(self._progress.seconds)
        self._since_save = Timer()
        self._since_plot = Timer()
        self._is_asked_to_stop = False

    def count_step(self, loss: float, rate: float) -> None:
        self._progress.count_step(loss)
        self._curves("train", {"loss": loss, "learning_rate": rate}, self._progress.step)

    def reason_to_stop(self) -> str | None:
        """Before the last step."""
        if self._is_asked_to_stop:
            return "a callback asked for it"
        return self._plan.goal.reason_to_stop(self._progress.history)

    def is_save_due(self) -> bool:
        return self._since_save.seconds >= 60 * self._recipe.checkpoint_minutes

    def owes_validation(self) -> bool:
        """Whether the run stopped because this step's validation failed."""
        progress = self._progress
        last_validated = progress.history[-1]["step"] if progress.history else 0
        return self._timetable.closes_epoch(progress.step) and last_validated < progress.step

    def log_starting_scores(self) -> None:
        if scores := self._validate():
            log.info("before training%s", self._list_scores(scores))

    def save(self, closes_epoch: bool, is_interrupted: bool = False) -> None:
        """Write the state as it is. The callbacks come after, so that they find the files, and cannot lose them."""
        progress = self._progress
        try:
            is_best = closes_epoch and self._close_epoch()
        except BaseException:  # a validation that fails must not cost the training before it
            self._folder.save(self._state)
            raise
        progress.seconds = self._since_start.seconds
        self._folder.save(self._state, is_best)
        self._since_save.restart()
        if closes_epoch:
            self._call_back()
        reason = self.reason_to_stop()
        is_at_end = progress.step == self._timetable.end
        if is_interrupted or is_at_end or reason or self._since_plot.seconds > _SECONDS_BETWEEN_PLOTS:
            self._folder.plot(progress.history)
            self._since_plot.restart()
        if is_interrupted:
            remedy = "resume=True, and the same objects" if self._plan.objects.needed_again else "--resume"
            log.warning("saved at step %d. Go on with %s.", progress.step, remedy)
        elif reason and not is_at_end:
            log.info("stopping at step %d: %s.", progress.step, reason)

    def _close_epoch(self) -> bool:
        """Add a row to the history, and return whether these weights are the best so far."""
        progress, timetable, goal = self._progress, self._timetable, self._plan.goal
        epoch = progress.step / timetable.steps_an_epoch
        total_loss, num_steps = progress.epoch_loss
        loss = total_loss / num_steps
        scores = self._validate()
        seconds = self._since_start.seconds
        row = {
            "epoch": epoch,
            "step": progress.step,
            "learning_rate": timetable.curve.rate(progress.step - 1),
            "loss": loss,
            **scores,
            "seconds": round(seconds, 1),
        }
        progress.history += (row,)
        self._curves("val", scores, progress.step)
        if progress.step % timetable.steps_a_validation == 0:  # one that max_steps cut short goes on when the run does
            progress.epoch_loss = 0.0, 0.0
        time_left = divmod(seconds / progress.step * (timetable.end - progress.step), 60)
        summary = round(epoch, 2), self._recipe.epochs, loss, self._list_scores(scores)
        log.info("epoch %g/%d: loss %.4f%s, %d:%02d left", *summary, *time_left)
        if scores and progress.best is not None and goal.is_worse(scores[goal.metric], progress.best):
            return False
        progress.best = scores.get(goal.metric)
        return True

    def _validate(self) -> dict[str, float]:
        val = self._plan.val
        if val is None:
            return {}
        lost = SkippedPictures(val, self._recipe.data.max_bad_records, self._progress.lost_val)
        try:
            return score(self._plan.task, val, self._run_over(val, lost), Selection(), lost).overall
        finally:
            self._progress.lost_val = tuple(sorted(lost.numbers))
            gc.collect()  # the model's traced graph holds a copy of the weights, in a cycle

    def _run_over(self, val: Dataset, lost: SkippedPictures) -> Iterator[Outputs]:
        if self._trunk:
            return self._trunk.run_over(val, lost)
        return run_over(CompiledModel(self._state.final_model(), self._backend), val, self._recipe.batch_size, lost)

    def _list_scores(self, scores: dict[str, float]) -> str:
        """For one line, in which F1 stands for precision and recall."""
        metric = self._plan.goal.metric
        shown = [name for name in scores if name == metric or not name.endswith(("precision", "recall"))]
        return "".join(f", {name} {format_score(name, scores[name])}" for name in shown)

    def _call_back(self) -> None:
        callbacks = self._plan.objects.callbacks
        if not callbacks:
            return
        row = self._progress.history[-1]
        scores = {name: row[name] for name in self._plan.task.score_names() if name in row}
        build_model = partial(build_for_inference, backends.load(self._backend), self._state.final_model())
        event = Event(self._progress.step, row["epoch"], row["loss"], scores, build_model, self._ask_to_stop)
        for callback in callbacks:
            callback(event)

    def _ask_to_stop(self) -> None:
        self._is_asked_to_stop = True

"""A run's folder."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from zoo.base.errors import ZooError, reason
from zoo.files import plots
from zoo.files.paths import atomic
from zoo.files.run_folders import RUN_CHECKPOINT
from zoo.training import state as states
from zoo.training.state import State
from zoo.training.tensorboard import EVENT_FILES
from zoo.weights.formats import safetensors

BEST = "best.safetensors"
LAST = "last.safetensors"
RECIPE = "recipe.yaml"
HISTORY = "history.csv"
CURVES = "history.png"
EVENTS = "tensorboard"


@frozen
class RunFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / RUN_CHECKPOINT

    def existing(self) -> list[Path]:
        files = [self.path / name for name in (RUN_CHECKPOINT, BEST, LAST, RECIPE, HISTORY, CURVES)]
        return [file for file in files if file.exists()] + sorted((self.path / EVENTS).glob(EVENT_FILES))

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise ZooError(f"another process is training in {self.path}. Stop it, or choose another folder.") from None
        except OSError as error:
            raise ZooError(f"cannot write {self.path}: {reason(error)}. Choose a writable folder.") from error
        try:
            for partial in self.path.glob(".partial-*"):  # left by a process that was killed
                partial.unlink()
            yield
        finally:
            lock.release()

    def begin(self, state: State) -> None:
        """Write the state that the run starts or goes on from. A run at step 0 replaces any older one."""
        states.save(self.checkpoint, state)
        if not state.progress.step:
            for file in self.existing():
                if file != self.checkpoint:
                    file.unlink()
        with atomic(self.path / RECIPE) as partial:
            partial.write_text(state.progress.recipe.as_yaml(), encoding="utf-8")

    def save(self, state: State, best: bool = False) -> None:
        """The checkpoint comes last, so that what a kill leaves out of step is written again on resuming."""
        model = state.final_model()
        names = (LAST, BEST) if best else (LAST,)
        for name in names:
            with atomic(self.path / name) as partial:
                safetensors.write(partial, model.spec, model.weights)
        if history := state.progress.history:
            self._write_history(history)
        states.save(self.checkpoint, state)

    def plot(self, history: Sequence[dict[str, float]]) -> None:
        if history:
            plots.curves(self.path / CURVES, history)

    def _write_history(self, history: Sequence[dict[str, float]]) -> None:
        with atomic(self.path / HISTORY) as partial, partial.open("w", newline="") as file:
            # A run that an earlier release began lacks the newer scores in its first rows.
            table = csv.DictWriter(file, list(dict.fromkeys(name for epoch in history for name in epoch)))
            table.writeheader()
            for epoch in history:
                table.writerow({name: f"{value:.10g}" for name, value in epoch.items()})

"""Files that are made from one model's pass over one split, such as a report."""

from pathlib import Path
from typing import Protocol

from attrs import frozen

from zoo.data.dataset import Dataset
from zoo.evaluation.result import Evaluation
from zoo.files import plots
from zoo.inference.scoring import Scored
from zoo.loading.reference import Loaded
from zoo.tasks.results import Scores, Selection
from zoo.tasks.task import Task


@frozen(eq=False)
class Pass:
    """A model, and the split that it is about to be scored on."""

    model: Loaded
    task: Task
    backend: str | None
    dataset: Dataset  # aligned with the model
    as_read: Dataset  # the same examples, with the data's own classes
    keep: Selection


class Recorder(Protocol):
    @property
    def title(self) -> str:
        """What it makes, for messages: "a report"."""

    def begin(self, scoring: Pass) -> None:
        """Raise ZooError if there can be no such file for this pass."""

    def add(self, example: Scored) -> None: ...

    def finish(self, scores: Scores, evaluation: Evaluation) -> None:
        """Write the file."""


class ConfusionPicture:
    title = "a confusion matrix"

    def __init__(self, path: Path) -> None:
        plots.check_name(path)
        self._path = path

    def begin(self, scoring: Pass) -> None:
        scoring.task.check_options({"confusion": self._path})

    def add(self, example: Scored) -> None:
        """The scores hold all that it needs."""

    def finish(self, scores: Scores, evaluation: Evaluation) -> None:
        if scores.confusion:
            plots.confusion(self._path, scores.confusion)

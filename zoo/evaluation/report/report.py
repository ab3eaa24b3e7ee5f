"""The page of `zoo eval --report`."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from zoo.base.errors import ZooError, reason
from zoo.evaluation.recorders import Pass
from zoo.evaluation.report.classification import ClassificationFindings
from zoo.evaluation.report.detection import DetectionFindings
from zoo.evaluation.report.multi_label import MultiLabelFindings
from zoo.evaluation.report.page import GENERATOR, Findings, render
from zoo.evaluation.report.regression import RegressionFindings
from zoo.evaluation.report.scores import ScoresAlone
from zoo.evaluation.report.segmentation import SegmentationFindings
from zoo.evaluation.result import Evaluation
from zoo.files.paths import atomic
from zoo.inference.scoring import Scored
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.detection.task import DetectionTask
from zoo.tasks.embedding.task import EmbeddingTask
from zoo.tasks.multi_label import MultiLabelTask
from zoo.tasks.regression import RegressionTask
from zoo.tasks.results import Scores
from zoo.tasks.segmentation.task import SegmentationTask

log = logging.getLogger(__name__)

# By the task's name. The page of any other task has its scores alone.
_FINDINGS: dict[str, Callable[[Pass], Findings]] = {
    ClassificationTask.NAME: ClassificationFindings,
    DetectionTask.NAME: DetectionFindings,
    EmbeddingTask.NAME: ClassificationFindings,
    MultiLabelTask.NAME: MultiLabelFindings,
    RegressionTask.NAME: RegressionFindings,
    SegmentationTask.NAME: SegmentationFindings,
}
_HEAD_BYTES = 1024  # of a page, in which it names its generator


class Report:
    """A Recorder that writes `index.html` in a folder."""

    title = "a report"
    _findings: Findings

    def __init__(self, folder: Path) -> None:
        self._path = folder / "index.html"
        _check_place(self._path)

    def begin(self, scoring: Pass) -> None:
        self._findings = _FINDINGS.get(scoring.task.NAME, ScoresAlone)(scoring)

    def add(self, example: Scored) -> None:
        self._findings.add(example)

    def finish(self, scores: Scores, evaluation: Evaluation) -> None:
        page = render(evaluation, self._findings.sections(scores))
        with atomic(self._path) as partial:
            partial.write_text(page, "utf-8", errors="replace")  # a file's name may be in no encoding
        log.info("wrote %s.", self._path)


def _check_place(page: Path) -> None:
    """Before the long wait. An earlier report may be replaced, and no other page."""
    remedy = "Give another folder for the report."
    try:
        nearest = next(folder for folder in page.absolute().parents if folder.exists())
        if not nearest.is_dir():
            raise ZooError(f"cannot write {page}: {nearest} is not a folder. {remedy}")
        if not os.access(nearest, os.W_OK):
            raise ZooError(f"cannot write {page}: {nearest} is not writable. {remedy}")
        if page.exists():
            with page.open("rb") as file:
                if GENERATOR.encode() not in file.read(_HEAD_BYTES):
                    raise ZooError(f"{page} exists, and is not a report of twinzoo. {remedy}")
    except OSError as error:
        raise ZooError(f"cannot write {page}: {reason(error)}. {remedy}") from error

"""The boxes that a detector was scored on, as COCO results in the data set's own terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from zoo.base.errors import ZooError, abridge
from zoo.data import boxes
from zoo.data.box_frames import UPRIGHT_PIXELS
from zoo.data.coco_terms import CocoImage
from zoo.data.labels import find_indices
from zoo.evaluation.recorders import Pass
from zoo.evaluation.result import Evaluation
from zoo.inference.scoring import Scored
from zoo.inference.writers.coco_results import ImageIds, ResultList, number_categories, write_results
from zoo.tasks.detection.task import SCORE_TO_RANK, DetectionTask, for_scoring
from zoo.tasks.results import Scores

log = logging.getLogger(__name__)


@contextmanager
def recording(path: Path) -> Iterator["ScoredBoxes"]:
    with write_results(path) as results:
        yield ScoredBoxes(path, results)


class ScoredBoxes:
    title = "a file of COCO results"

    def __init__(self, path: Path, results: ResultList) -> None:
        self._path = path
        self._results = results
        self._image_ids = ImageIds()
        self._left_out: dict[str, None] = {}  # the model's classes that the data lacks, as they are met

    def begin(self, scoring: Pass) -> None:
        task = scoring.task
        if not isinstance(task, DetectionTask):
            raise ZooError(
                f"--out {self._path} would hold COCO results, and {task.spec.name} is for {task.NAME}. Give .csv for "
                "a table, or a folder for the scores."
            )
        self._task = task
        self._keep = for_scoring(scoring.keep, scoring.dataset)
        self._data = scoring.as_read
        names = self._data.classes
        ids = self._data.coco.category_ids if self._data.coco else number_categories(names)
        self._categories = {index: (ids[own], names[own]) for index, own in _match_classes(scoring).items()}

    def add(self, example: Scored) -> None:
        image = self._describe_image(example.number)
        rows = self._task.detect(example.outputs, example.frame, self._keep, SCORE_TO_RANK)
        corners = image.frame.from_fractions(rows[:, :4], example.frame.picture_size)
        for box, (index, score) in zip(corners.tolist(), rows[:, 4:].tolist(), strict=True):
            if category := self._categories.get(int(index)):
                self._results.add((image.id, image.file_name), category, box, score)
            else:
                self._left_out[self._task.spec.label(int(index))] = None

    def _describe_image(self, number: int) -> CocoImage:
        if self._data.coco:
            return self._data.coco.images[int(self._data.indices[number])]
        path = self._data.path(number) or str(number)
        return CocoImage(self._image_ids.assign(path), path, UPRIGHT_PIXELS)

    def finish(self, scores: Scores, evaluation: Evaluation) -> None:
        if self._left_out:
            log.info("%s leaves out the classes that the data lacks: %s.", self._path, abridge(self._left_out))
        if not self._data.coco:
            return
        differences = list(self._data.coco.differences)
        if evaluation.skipped_images:
            differences.append("it counts the boxes of the skipped pictures as missed")
        for difference in differences:
            log.warning("pycocotools may score %s otherwise: %s.", self._path, difference)


def _match_classes(scoring: Pass) -> dict[int, int]:
    """The data's index for each of the model's classes that it has. One with boxes is matched as it was for scoring."""
    by_name = find_indices(scoring.as_read.classes, scoring.task.spec)
    aligned, as_read = (
        np.concatenate([rows[:, boxes.CLASS] for rows in dataset.targets()]).astype(np.int64).tolist()
        for dataset in (scoring.dataset, scoring.as_read)
    )
    named = {index: own for own, index in enumerate(by_name) if index is not None}
    return named | dict(zip(aligned, as_read, strict=True))

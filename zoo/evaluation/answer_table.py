"""A table of each picture's truth and answer. The truth has the titles that the readers of data look for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.data.dataset import Dataset
from zoo.data.evidence import Label
from zoo.evaluation.recorders import Pass
from zoo.evaluation.result import Evaluation
from zoo.files.tables import Cell, ImageTable, Row, join_list, write_table
from zoo.inference.scoring import Scored
from zoo.inference.writers.tables import CORNERS
from zoo.tasks.results import Answer, Scores
from zoo.tasks.segmentation.scores import count_confusion, score_pixels


@contextmanager
def recording(path: Path) -> Iterator["AnswerTable"]:
    with write_table(path) as table:
        yield AnswerTable(table)


class AnswerTable:
    title = "a table of answers"

    def __init__(self, table: ImageTable) -> None:
        self._table = table

    def begin(self, scoring: Pass) -> None:
        self._pass = scoring
        self._make_rows = _ROWS.get(scoring.task.NAME, _class_rows)

    def add(self, example: Scored) -> None:
        task, dataset = self._pass.task, self._pass.dataset
        answer = task.answer(example.outputs, example.frame, self._pass.keep)
        truth = task.DATA.labels(example.target, dataset.classes)
        rows = self._make_rows(example, truth, answer, dataset)
        self._table.add(dataset.path(example.number) or example.number, rows)

    def finish(self, scores: Scores, evaluation: Evaluation) -> None:
        """The rows were written as they came."""


def _class_rows(example: Scored, truth: list[Label], answer: Answer, dataset: Dataset) -> list[Row]:
    true, best = truth[0], answer.predictions[0]
    is_correct = true.class_index == best.index
    predicted = dataset.classes[best.index]
    return [[("label", true.text), ("predicted", predicted), ("score", best.score), ("correct", int(is_correct))]]


def _list_rows(example: Scored, truth: list[Label], answer: Answer, dataset: Dataset) -> list[Row]:
    is_correct = {label.class_index for label in truth} == {each.index for each in answer.predictions}
    row: Row = [
        ("labels", join_list(label.text for label in truth)),
        ("predicted", join_list(dataset.classes[each.index] for each in answer.predictions)),
        ("scores", join_list(each.score for each in answer.predictions)),
        ("correct", int(is_correct)),
    ]
    return [row]


def _number_rows(example: Scored, truth: list[Label], answer: Answer, dataset: Dataset) -> list[Row]:
    row: Row = []
    for name, true, predicted in zip(dataset.classes, example.target.tolist(), answer.predictions, strict=True):
        row += [(name, true), (f"predicted_{name}", predicted.score)]
    return [row]


def _box_rows(example: Scored, truth: list[Label], answer: Answer, dataset: Dataset) -> list[Row]:
    """A row for each true box, then one for each predicted box. A picture with neither has an empty row."""
    size = example.frame.picture_size
    true_titles = ("label", *CORNERS)
    predicted_titles = ("predicted", "score", *(f"predicted_{corner}" for corner in CORNERS))
    no_truth, no_answer = (None,) * len(true_titles), (None,) * len(predicted_titles)
    rows: list[tuple[Cell, ...]] = []
    for label in truth:
        corners = (round(fraction * side, 2) for fraction, side in zip(label.box or (), size * 2, strict=True))
        rows.append((label.text, *corners, *no_answer))
    rows += [(*no_truth, dataset.classes[each.index], each.score, *(each.box or ())) for each in answer.predictions]
    titles = (*true_titles, *predicted_titles, "width", "height")
    return [list(zip(titles, (*cells, *size), strict=True)) for cells in rows or [no_truth + no_answer]]


def _mask_rows(example: Scored, truth: list[Label], answer: Answer, dataset: Dataset) -> list[Row]:
    """The picture's own scores. A class that is neither true nor predicted in it has an empty cell."""
    assert answer.mask is not None
    names = dataset.classes
    confusion = count_confusion(example.target, answer.mask, len(names))
    scores = score_pixels(confusion, names, dataset.ignore) if confusion.any() else Scores({}, {"per_class": {}})
    row: Row = [(name, scores.overall.get(name)) for name in ("miou", "pixel_accuracy")]
    return [row + [(f"iou_{name}", scores.itemized["per_class"].get(name)) for name in names]]


_ROWS = {"detection": _box_rows, "segmentation": _mask_rows, "multi_label": _list_rows, "regression": _number_rows}

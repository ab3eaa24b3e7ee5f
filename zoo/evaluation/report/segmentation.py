"""What a report shows of a segmenter."""

from collections import Counter

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.base.arrays import Array
from zoo.data.masks import IGNORED
from zoo.evaluation.recorders import Pass
from zoo.evaluation.report import pictures
from zoo.evaluation.report.confusion import confusion_section
from zoo.evaluation.report.page import Section
from zoo.evaluation.report.scores import score_table
from zoo.evaluation.report.worst import Worst
from zoo.inference.scoring import Scored
from zoo.tasks.results import Scores
from zoo.tasks.segmentation.overlay import class_colours, is_background, overlay_mask
from zoo.tasks.segmentation.scores import count_confusion
from zoo.tasks.segmentation.task import SegmentationTask

_MOST_PICTURES = 16
_SIDE = 360  # of a picture, in pixels
_MOST_CONFUSIONS = 3  # that are named under a picture
_COLUMNS = {"per_class": "IoU", "per_class_precision": "Precision", "per_class_recall": "Recall"}


@frozen(eq=False)
class _Mistake:
    number: int  # in the data set
    truth: Array  # both masks are made small
    answer: Array
    confusion: Array


@frozen
class _Card:
    name: str
    truth: pictures.Embedded
    answer: pictures.Embedded
    share_wrong: float
    confusions: list[tuple[str, str, float]]  # a true class, the answer, and their share of the pixels


class SegmentationFindings:
    def __init__(self, scoring: Pass) -> None:
        self._scoring = scoring
        self._task = SegmentationTask(scoring.task.spec)
        self._names = scoring.dataset.classes
        self._confusion = np.zeros((len(self._names), len(self._names)), np.int64)
        self._pictures = np.zeros(len(self._names), np.int64)  # that have each class
        self._worst: Worst[_Mistake] = Worst(_MOST_PICTURES)

    def add(self, example: Scored) -> None:
        answer = self._task.find_mask(example.outputs, example.frame)
        confusion = count_confusion(example.target, answer, len(self._names))
        self._confusion += confusion
        self._pictures += confusion.any(1)
        if confusion.trace() < confusion.sum():
            mistake = _Mistake(example.number, _shrink(example.target), _shrink(answer), confusion)
            self._worst.add(_share_wrong(confusion), mistake)

    def sections(self, scores: Scores) -> list[Section]:
        by_title = {"Pictures": self._pictures, "Pixels": self._confusion.sum(1)}
        counts = {title: dict(zip(self._names, each.tolist(), strict=True)) for title, each in by_title.items()}
        note = "Each score counts the pixels of all pictures, at their own size, but for the ignored ones."
        pairs = Counter({(true, answer): int(count) for (true, answer), count in np.ndenumerate(self._confusion)})
        return [
            score_table(scores, _COLUMNS, counts, note),
            confusion_section(+pairs, self._names, "Pixels"),
            self._gallery(),
        ]

    def _gallery(self) -> Section:
        mistakes = self._worst.items()
        names = pictures.name_pictures(self._scoring.dataset, (mistake.number for mistake in mistakes))
        shown = {index for mistake in mistakes for index in np.union1d(mistake.truth, mistake.answer).tolist()}
        legend = [
            (self._names[index], None if is_background(self._names[index]) else class_colours()[index].tobytes().hex())
            for index in sorted(shown - {IGNORED})
        ]
        values = {
            "cards": list(map(self._make_card, names, mistakes)),
            "num_wrong": self._worst.count,
            "legend": legend,
        }
        return Section("Worst pictures", "segmentation.jinja", values)

    def _make_card(self, name: str, mistake: _Mistake) -> _Card:
        names = dict(enumerate(self._names))
        image = pictures.thumbnail(self._scoring.dataset[mistake.number].picture, self._task.spec.in_channels, _SIDE)
        truth, answer = (pictures.embed(overlay_mask(image, mask, names)) for mask in (mistake.truth, mistake.answer))
        shares = mistake.confusion / mistake.confusion.sum()
        np.fill_diagonal(shares, 0)
        largest = sorted(np.argwhere(shares).tolist(), key=lambda pair: -shares[tuple(pair)])[:_MOST_CONFUSIONS]
        confusions = [(names[true], names[given], float(shares[true, given])) for true, given in largest]
        return _Card(name, truth, answer, _share_wrong(mistake.confusion), confusions)


def _share_wrong(confusion: Array) -> float:
    return float(1 - confusion.trace() / confusion.sum())


def _shrink(mask: Array) -> Array:
    image = Image.fromarray(mask)
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.NEAREST, reducing_gap=None)
    return np.asarray(image)

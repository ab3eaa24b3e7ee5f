"""What a report shows of a detector."""

from collections import Counter
from collections.abc import Sequence
from typing import cast
from unicodedata import east_asian_width

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Array
from zoo.data import boxes
from zoo.evaluation.recorders import Pass
from zoo.evaluation.report import pictures
from zoo.evaluation.report.page import Section
from zoo.evaluation.report.scores import score_table
from zoo.evaluation.report.worst import Worst
from zoo.inference.scoring import Scored
from zoo.tasks.detection.average_precision import Matches, match_boxes
from zoo.tasks.detection.task import DetectionTask, for_scoring
from zoo.tasks.drawing import Corners, meet, place_caption
from zoo.tasks.results import Scores

_MOST_PICTURES = 18
_SIDE = 640  # of a picture, in pixels
_TAG_HEIGHT = 15
_TAG_LETTERS = 18
_LETTER_WIDTH = 6.9  # on average, in a tag


@frozen
class _Box:
    kind: str  # "missed", "false", "found" or "ignored"
    corners: Corners  # in the pixels of the picture on the page
    text: str
    tag: Corners | None  # where the text goes, if there is room
    tag_text: str


@frozen
class _Card:
    name: str
    picture: pictures.Embedded
    boxes: list[_Box]
    counts: dict[str, Counter[str]]  # by kind and class


@frozen
class _Curve:
    name: str
    average_precision: float
    points: str  # of an SVG polyline, in a square of 100 whose y runs down


class DetectionFindings:
    """Boxes count as found, missed or false at the score from which `predict` shows them, and at IoU 0.5."""

    def __init__(self, scoring: Pass) -> None:
        self._scoring = scoring
        self._task = cast(DetectionTask, scoring.task)
        self._names = scoring.dataset.classes
        self._keep = for_scoring(scoring.keep, scoring.dataset)
        if self._keep.score_threshold is None:
            self._keep = evolve(self._keep, score_threshold=self._task.usual_score)
        self._counts: dict[str, Counter[str]] = {"Boxes": Counter(), "Missed": Counter(), "False": Counter()}
        self._worst: Worst[tuple[int, Matches]] = Worst(_MOST_PICTURES)

    def add(self, example: Scored) -> None:
        predicted = self._task.detect(example.outputs, example.frame, self._keep, self._task.usual_score)
        matches = match_boxes(example.target, predicted)
        self._counts["Boxes"].update(self._labels(matches.found) + self._labels(matches.missed))
        self._counts["Missed"].update(self._labels(matches.missed))
        self._counts["False"].update(self._labels(matches.false))
        if num_mistakes := len(matches.missed) + len(matches.false):
            self._worst.add(num_mistakes, (example.number, matches))

    def sections(self, scores: Scores) -> list[Section]:
        at_half = scores.itemized["per_class_50"]
        worst_first = sorted(at_half, key=at_half.__getitem__)
        curves = [_Curve(name, at_half[name], _points(scores.curves[name])) for name in worst_first]
        worst = dict(self._worst.items())
        files = pictures.name_pictures(self._scoring.dataset, worst)
        mistakes = {
            "cards": list(map(self._make_card, files, worst, worst.values())),
            "num_wrong": self._worst.count,
            "least_score": self._keep.score_threshold,
            "totals": {title: counts.total() for title, counts in self._counts.items()},
            "unlabelled": [pair for pair in self._counts["False"].most_common() if pair[0] not in at_half],
        }
        note = f"Missed and false boxes are counted at IoU 0.5, from a score of {self._keep.score_threshold:g}."
        return [
            score_table(scores, {"per_class_50": "AP at IoU 0.5", "per_class": "AP"}, self._counts, note),
            Section("Precision and recall", "curves.jinja", {"curves": curves}),
            Section("Missed and false boxes", "detection.jinja", mistakes),
        ]

    def _labels(self, rows: Array) -> list[str]:
        return [self._names[int(index)] for index in rows[:, boxes.CLASS]]

    def _make_card(self, file: str, number: int, matches: Matches) -> _Card:
        image = pictures.thumbnail(self._scoring.dataset[number].picture, self._task.spec.in_channels, _SIDE)
        by_kind = {"false": matches.false, "missed": matches.missed, "found": matches.found, "ignored": matches.ignored}
        shown: list[_Box] = []
        tags: list[Corners] = []
        for kind, rows in by_kind.items():
            for *fractions, index, score in rows.tolist():
                corners = tuple(np.multiply(fractions, (*image.size, *image.size)).tolist())
                name = self._names[int(index)]
                suffix = f" {score:.2f}" if kind == "false" else ""
                tag_text = (name if len(name) <= _TAG_LETTERS else name[: _TAG_LETTERS - 1] + "…") + suffix
                tag = _place_tag(corners, tag_text, image.size, tags) if kind in ("false", "missed") else None
                if tag:
                    tags.append(tag)
                shown.append(_Box(kind, corners, name + suffix, tag, tag_text))
        counts = {kind: Counter(self._labels(rows)) for kind, rows in by_kind.items()}
        return _Card(file, pictures.embed(image), shown, counts)


def _place_tag(box: Corners, text: str, room: tuple[int, int], taken: Sequence[Corners]) -> Corners | None:
    """None where it would cover another."""
    letters = sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)
    place = place_caption(box, (letters + 2) * _LETTER_WIDTH, _TAG_HEIGHT, room, taken)
    return None if any(meet(place, other) for other in taken) else place


def _points(precisions: Sequence[float]) -> str:
    """The recalls are evenly spaced. Points inside a level stretch are left out."""
    last = len(precisions) - 1
    return " ".join(
        f"{100 * index / last:g},{100 * (1 - precision):.4g}"
        for index, precision in enumerate(precisions)
        if index in (0, last) or not precisions[index - 1] == precision == precisions[index + 1]
    )

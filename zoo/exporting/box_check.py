"""Comparing an export's final boxes with the candidates of the model that it was made from.

Rounding decides near ties, and one such decision changes what else NMS keeps. So the export's list is not compared with
a list of ours. Each of its boxes must be a candidate, and the list one that the rule could give.
"""

from collections.abc import Iterator

import numpy as np
from attrs import evolve, frozen

from zoo.backends.final_boxes import NO_CLASS, BoxChoice
from zoo.base.arrays import Array
from zoo.base.tensor_ops import NUMPY
from zoo.graph.agreement import forgive_underflow
from zoo.tasks.detection.overlap import extents, iou

_FEWEST_CANDIDATES = 10  # over the threshold in each picture, for a comparison to mean something
_TRIAL_CANDIDATES = 200
_LEAST_IOU_SLACK = 1e-3
_SCORE_ROUNDING = 1e-6


@frozen(eq=False)
class Candidates:
    """Of one picture: corners (candidates, 4) and scores (candidates, classes)."""

    corners: Array
    scores: Array


@frozen(eq=False)
class Answer:
    """An export's outputs for one picture."""

    boxes: Array
    scores: Array
    classes: Array
    count: Array

    def rows(self) -> Iterator[tuple[Array, float, int]]:
        return zip(*(each[: self.count] for each in (self.boxes, self.scores, self.classes)), strict=True)


def pick_trial_choice(choice: BoxChoice, pictures: list[Candidates]) -> BoxChoice | None:
    """The choice with a threshold so low that each picture has boxes to compare. None if they have enough already."""
    rankings = [np.sort(each.scores[_find_eligible(each, choice)])[::-1][:_TRIAL_CANDIDATES] for each in pictures]
    rankings = [scores for scores in rankings if len(scores)]
    if all(scores[:_FEWEST_CANDIDATES][-1] >= choice.rule.least_score for scores in rankings):
        return None
    least = max(0.0, min(float(scores[-1]) for scores in rankings))
    return evolve(choice, rule=evolve(choice.rule, least_score=least))


def measure_gap(answer: Answer, candidates: Candidates, choice: BoxChoice) -> float:
    """The largest relative difference of a box, with its score, from the candidate that is most like it."""
    reach = _measure_reach(candidates.corners, choice)
    top_score = max(float(candidates.scores.max()), _SCORE_ROUNDING)
    gaps = [0.0]
    for box, score, label in answer.rows():
        if not 0 <= label < choice.classes:
            return np.inf
        expected = candidates.scores[:, label]
        of_scores = np.abs(forgive_underflow(np.full_like(expected, score), expected) - expected) / top_score
        of_corners = np.abs(candidates.corners - box).max(1) / reach
        gaps.append(np.nan_to_num(np.maximum(of_scores, of_corners), nan=np.inf).min())
    return float(max(gaps))


def find_fault(answer: Answer, candidates: Candidates, choice: BoxChoice, tolerance: float) -> str | None:
    """How the answer breaks the rule, by more than a relative error of `tolerance` in the candidates explains."""
    count = int(answer.count)
    slack = 2 * tolerance * float(candidates.scores.max()) + _SCORE_ROUNDING
    if not 0 <= count <= choice.most or (answer.classes[count:] != NO_CLASS).any() or answer.scores[count:].any():
        return "its count does not fit its boxes"
    if (np.diff(answer.scores) > 0).any():
        return "its boxes are not in the order of their scores"
    if (answer.scores[:count] < choice.rule.least_score - slack).any():
        return "it keeps a box under the score threshold"
    if _has_rivals(answer, choice, tolerance):
        return "it keeps boxes that overlap by too much"
    if _lacks_a_box(answer, candidates, choice, tolerance, slack):
        return "it leaves out a box that nothing suppresses"
    return None


def _has_rivals(answer: Answer, choice: BoxChoice, tolerance: float) -> bool:
    outlines = answer.boxes.astype(np.float64) + choice.end_pixel
    most_iou = choice.rule.most_iou + max(tolerance, _LEAST_IOU_SLACK)
    for index, (_, _, label) in enumerate(answer.rows()):
        better = outlines[:index][(answer.classes[:index] == label) | choice.rule.across_classes]
        own = outlines[index]
        if (iou(NUMPY, extents(better[:, :2], better[:, 2:]), extents(own[:2], own[2:])) > most_iou).any():
            return True
    return False


def _lacks_a_box(answer: Answer, candidates: Candidates, choice: BoxChoice, tolerance: float, slack: float) -> bool:
    """Whether a candidate that clearly belongs is neither kept nor covered by a kept box that is as good."""
    least = answer.scores[-1] if answer.count == choice.most else choice.rule.least_score
    margins = tolerance * _measure_reach(candidates.corners, choice)
    rows, labels = np.nonzero(_find_eligible(candidates, choice, margins, slack) & (candidates.scores > least + slack))
    most_iou = max(choice.rule.most_iou - _LEAST_IOU_SLACK, 0)
    for box, score, label in answer.rows():
        outlines = candidates.corners[rows] + choice.end_pixel
        overlaps = _bound_iou(outlines, margins[rows], box + choice.end_pixel) > most_iou
        are_rivals = (labels == label) | choice.rule.across_classes
        are_covered = overlaps & are_rivals & (candidates.scores[rows, labels] <= score + slack)
        rows, labels = rows[~are_covered], labels[~are_covered]
    return len(rows) > 0


def _find_eligible(candidates: Candidates, choice: BoxChoice, margins: Array | float = 0, slack: float = 0) -> Array:
    """(candidates, classes): the pairs that may be an answer, with this much room in pixels and in score."""
    inside = np.clip(candidates.corners, 0, np.tile(choice.size[::-1], 2))
    are_visible = (inside[:, 2:] - inside[:, :2]).min(1) > 2 * margins
    scores = candidates.scores
    if not choice.has_one_class_a_box or choice.classes == 1:
        return np.broadcast_to(are_visible[:, None], scores.shape)
    runner_up = np.partition(scores, -2, axis=1)[:, -2:-1]
    return np.asarray(are_visible[:, None] & (scores >= runner_up + slack) & (scores == scores.max(1, keepdims=True)))


def _measure_reach(corners: Array, choice: BoxChoice) -> Array:
    """For each box, the length that its error is relative to."""
    return np.asarray(np.maximum(np.abs(corners).max(1), max(choice.size)))


def _bound_iou(corners: Array, margins: Array, box: Array) -> Array:
    """The most that each can overlap `box`, if its sides may move by its margin."""
    low, high, room = corners[:, :2].astype(np.float64), corners[:, 2:].astype(np.float64), margins[:, None]
    shared = np.maximum(np.minimum(high + room, box[2:]) - np.maximum(low - room, box[:2]), 0).prod(1)
    least_area = np.maximum(high - low - 2 * room, 0).prod(1)
    area = np.prod(box[2:].astype(np.float64) - box[:2])
    return np.asarray(shared / np.maximum(least_area + area - shared, 1e-30))

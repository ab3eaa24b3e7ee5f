"""What a report shows of a multi-label classifier."""

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import abridge
from zoo.evaluation.recorders import Pass
from zoo.evaluation.report.mistakes import MOST_MISTAKES, Mistake, gallery, one_hot
from zoo.evaluation.report.page import Section
from zoo.evaluation.report.scores import PRECISION_AND_RECALL, score_table
from zoo.evaluation.report.worst import Worst
from zoo.inference.scoring import Scored
from zoo.tasks.multi_label import MultiLabelTask, threshold_of
from zoo.tasks.results import Scores


class MultiLabelFindings:
    def __init__(self, scoring: Pass) -> None:
        self._scoring = scoring
        self._task = MultiLabelTask(scoring.task.spec)
        self._names = scoring.dataset.classes
        self._threshold = threshold_of(scoring.keep)
        self._counts = {title: np.zeros(len(self._names), int) for title in ("Pictures", "Missed", "False")}
        self._worst: Worst[Scored] = Worst(MOST_MISTAKES)

    def add(self, example: Scored) -> None:
        probabilities, missed, false = self._compare(example)
        self._counts["Pictures"] += example.target > 0
        self._counts["Missed"] += missed
        self._counts["False"] += false
        if (is_wrong := missed | false).any():
            self._worst.add(float(np.abs(probabilities - example.target)[is_wrong].max()), example)

    def sections(self, scores: Scores) -> list[Section]:
        counts = {title: dict(zip(self._names, each.tolist(), strict=True)) for title, each in self._counts.items()}
        note = (
            f"A label is given from a score of {self._threshold:g}, on which AP does not depend. “Missed” are the "
            "pictures that have a label and did not get it, and “false” those that got it wrongly."
        )
        every_label = dict.fromkeys(self._names, 0.0) | scores.itemized["per_class"]
        with_absent = Scores(scores.overall, scores.itemized | {"per_class": every_label})
        mistakes = list(map(self._describe, self._worst.items()))
        return [
            score_table(with_absent, {"per_class": "AP"} | PRECISION_AND_RECALL, counts, note, item="label"),
            gallery("Worst mistakes", self._scoring, mistakes, self._worst.count, "the model's confidence"),
        ]

    def _compare(self, example: Scored) -> tuple[Array, Array, Array]:
        """For each label: its probability, whether it was missed, and whether it was given falsely."""
        probabilities = self._task.probabilities(example.outputs[0].ravel())
        is_true, is_given = example.target > 0, probabilities >= self._threshold
        return probabilities, is_true & ~is_given, is_given & ~is_true

    def _describe(self, example: Scored) -> Mistake:
        probabilities, missed, false = self._compare(example)
        errors = np.abs(probabilities - example.target)
        wrong = [index for index in np.argsort(-errors, kind="stable").tolist() if missed[index] or false[index]]
        facts = {"Truth": abridge(self._names[index] for index in np.flatnonzero(example.target)) or "no label"}
        for title, is_listed in (("Missed", missed), ("False", false)):
            if listed := [f"{self._names[index]} ({probabilities[index]:.1%})" for index in wrong if is_listed[index]]:
                facts[title] = abridge(listed)
        return Mistake(example, facts, self._names[wrong[0]], one_hot(wrong[0], len(self._names)))

"""What a report shows of a regressor."""

import numpy as np

from zoo.base.arrays import Array
from zoo.evaluation.recorders import Pass
from zoo.evaluation.report.mistakes import MOST_MISTAKES, Mistake, gallery, one_hot
from zoo.evaluation.report.page import Section
from zoo.evaluation.report.scores import score_table
from zoo.evaluation.report.worst import Worst
from zoo.inference.scoring import Scored
from zoo.tasks.results import Scores


class RegressionFindings:
    def __init__(self, scoring: Pass) -> None:
        self._scoring = scoring
        self._names = scoring.dataset.classes
        self._worst: Worst[Scored] = Worst(MOST_MISTAKES)

    def add(self, example: Scored) -> None:
        if error := float(np.abs(_errors(example)).mean()):
            self._worst.add(error, example)

    def sections(self, scores: Scores) -> list[Section]:
        errors = {name: 1 - accuracy for name, accuracy in scores.itemized["per_output"].items()}
        with_errors = Scores(scores.overall, scores.itemized | {"mae": errors})
        columns = {"per_output": "Mean accuracy", "mae": "Mean absolute error"}
        mistakes = list(map(self._describe, self._worst.items()))
        return [
            score_table(with_errors, columns, {}, item="output"),
            gallery("Largest errors", self._scoring, mistakes, self._worst.count, "mean absolute error"),
        ]

    def _describe(self, example: Scored) -> Mistake:
        errors = _errors(example)
        worst = int(np.abs(errors).argmax())
        facts = {
            "Output": self._names[worst],
            "Truth": f"{example.target[worst]:.6g}",
            "Answer": f"{example.outputs[0].ravel()[worst]:.6g} ({errors[worst]:+.4g})",
        }
        if len(errors) > 1:
            facts["All outputs"] = f"off by {np.abs(errors).mean():.4g} on average"
        return Mistake(example, facts, self._names[worst], one_hot(worst, len(errors)))


def _errors(example: Scored) -> Array:
    return np.asarray(example.outputs[0].ravel().astype(np.float64) - example.target)

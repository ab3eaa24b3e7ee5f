"""What a report shows of a classifier."""

from collections import Counter

from zoo.evaluation.recorders import Pass
from zoo.evaluation.report.confusion import Pairs, confusion_section
from zoo.evaluation.report.mistakes import MOST_MISTAKES, Mistake, gallery, one_hot
from zoo.evaluation.report.page import Section
from zoo.evaluation.report.scores import PRECISION_AND_RECALL, score_table
from zoo.evaluation.report.worst import Worst
from zoo.inference.scoring import Scored
from zoo.tasks.results import Scores, Selection

_NOTE = "“Missed” are the pictures of a class that got another answer, and “false” those of others that got this one."


class ClassificationFindings:
    def __init__(self, scoring: Pass) -> None:
        self._scoring = scoring
        self._names = scoring.dataset.classes
        self._pairs: Pairs = Counter()
        self._worst: Worst[Scored] = Worst(MOST_MISTAKES)

    def add(self, example: Scored) -> None:
        (answer,) = self._scoring.task.answer(example.outputs, example.frame, Selection(top_k=1)).predictions
        truth = int(example.target)
        self._pairs[truth, answer.index] += 1
        if answer.index != truth:
            self._worst.add(answer.score, example)

    def sections(self, scores: Scores) -> list[Section]:
        counts: dict[str, Counter[str]] = {"Pictures": Counter(), "Missed": Counter(), "False": Counter()}
        for (truth, answer), count in self._pairs.items():
            counts["Pictures"][self._names[truth]] += count
            if answer != truth:
                counts["Missed"][self._names[truth]] += count
                counts["False"][self._names[answer]] += count
        mistakes = list(map(self._describe, self._worst.items()))
        return [
            score_table(scores, PRECISION_AND_RECALL, counts, _NOTE),
            confusion_section(self._pairs, self._names),
            gallery("Worst mistakes", self._scoring, mistakes, self._worst.count, "the model's confidence"),
        ]

    def _describe(self, example: Scored) -> Mistake:
        ranking = self._scoring.task.answer(
            example.outputs, example.frame, Selection(top_k=len(self._names))
        ).predictions
        answer = ranking[0]
        truth = next(prediction for prediction in ranking if prediction.index == example.target)
        facts = {
            "Truth": f"{self._names[truth.index]} ({truth.score:.1%})",
            "Answer": f"{self._names[answer.index]} ({answer.score:.1%})",
        }
        direction = one_hot(answer.index, len(self._names))
        if example.outputs[0].size == 1:  # one logit, which speaks for the second class and against the first
            direction = direction[1:] - direction[:1]
        return Mistake(example, facts, self._names[answer.index], direction)

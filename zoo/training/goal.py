"""Which validation is best, and when the scores end a run before its last epoch."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from zoo.base.errors import ZooError, unknown
from zoo.tasks.results import format_score, is_error
from zoo.tasks.task import Task
from zoo.training.recipe import Recipe


@frozen
class Goal:
    metric: str
    target: float | None
    patience: int | None

    def is_worse(self, score: float, other: float) -> bool:
        return score > other if is_error(self.metric) else score < other

    def reason_to_stop(self, history: Sequence[Mapping[str, float]]) -> str | None:
        """It follows from the history alone, so a resumed run stops where the unbroken one does."""
        scores = [row[self.metric] for row in history if self.metric in row]
        if not scores:
            return None
        best = min(scores) if is_error(self.metric) else max(scores)
        shown = format_score(self.metric, best)
        if self.target is not None and best >= self.target:
            return f"{self.metric} has reached {shown}"
        since_best = len(scores) - 1 - scores.index(best)  # a tie is no progress
        if self.patience is not None and since_best >= self.patience:
            return f"{self.metric} has not bettered {shown} for {since_best} validations (patience is {self.patience})"
        return None


def make_goal(recipe: Recipe, task: Task) -> Goal:
    metric = task.METRIC if recipe.metric is None else recipe.metric
    if metric not in task.score_names():
        raise ZooError(f"metric: {unknown(f'score of {task.NAME}', metric, task.score_names())}")
    if recipe.target_accuracy is not None and is_error(metric):
        raise ZooError(f"target_accuracy is for a score that rises, and {metric} is an error. Leave one of them out.")
    return Goal(metric, recipe.target_accuracy, recipe.patience)

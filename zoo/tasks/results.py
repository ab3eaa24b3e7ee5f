"""What a task gives: answers for a picture, and scores for a data set."""

from collections import Counter

from attrs import field, frozen

from zoo.base.arrays import Array
from zoo.base.schema import within

_ERRORS = ("mae",)  # in the targets' units. Every other score is a fraction


@frozen
class Prediction:
    """One answer for a picture.

    Attributes:
        index: The class, or a regressor's output, counted from 0.
        label: Its name.
        score: The class's probability, the regressor's number, or the class's share of a segmenter's mask.
        box: A detector's (x1, y1, x2, y2), in the pixels of the upright picture.
    """

    index: int
    label: str
    score: float
    box: tuple[float, ...] | None = None


@frozen(eq=False)
class Answer:
    """All that a task says of one picture. A `Result` shows each part to the user."""

    predictions: tuple[Prediction, ...] = ()
    mask: Array | None = None
    embedding: Array | None = None


@frozen(kw_only=True)
class Selection:
    """Which answers to keep. None takes the task's default."""

    top_k: int | None = field(default=None, validator=within(1))
    score_threshold: float | None = field(default=None, validator=within(0, 1))
    nms_threshold: float | None = field(default=None, validator=within(0, 1))


@frozen
class Scores:
    """A task names its own scores. `itemized` has tables by class or by output, such as `per_class`."""

    overall: dict[str, float]
    itemized: dict[str, dict[str, float]] = field(factory=dict)
    confusion: Counter[tuple[str, str]] | None = None  # by (true, predicted)
    curves: dict[str, tuple[float, ...]] = field(factory=dict)  # by class, the precision at even steps of recall


def is_error(name: str) -> bool:
    """Whether lower is better for this score."""
    return name in _ERRORS


def format_score(name: str, value: float) -> str:
    """A fraction as a percentage, and an error in the targets' units."""
    if not is_error(name):
        return f"{value:.2%}"
    return f"{value:.4g}" if value < 1000 else f"{value:.0f}"

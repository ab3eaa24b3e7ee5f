"""The confusion matrix, and the pairs of classes that are confused the most."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from attrs import frozen

from zoo.evaluation.report.page import Section

Pairs = Counter[tuple[int, int]]  # pictures or pixels, by their true class and the model's answer

_MOST_PAIRS = 15
_MOST_IN_LARGE_CELLS = 20
_MOST_IN_SMALL_CELLS = 120


@frozen
class _Pair:
    truth: str
    answer: str
    count: int
    share: float  # of the true class's pictures


@frozen
class _Row:
    name: str
    total: int
    counts: list[int]  # for each class of the matrix
    others: int  # the answers that have no column


@frozen
class _Matrix:
    rows: list[_Row]
    has_small_cells: bool


def confusion_section(pairs: Pairs, names: Sequence[str], counted: str = "Pictures") -> Section:
    """Many classes get two matrices: a large one of the most confused, and a fine one of all, or of as many as fit."""
    answers: dict[int, Counter[int]] = defaultdict(Counter)  # for each true class
    for (truth, answer), count in pairs.items():
        answers[truth][answer] = count
    mistakes = sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: (-pairs[pair], pair))
    classes = sorted(set(chain.from_iterable(pairs)))
    most_confused = list(dict.fromkeys(chain.from_iterable(mistakes)))  # so a pair's classes tend to be neighbours

    def make_matrix(shown: list[int], has_small_cells: bool) -> _Matrix:
        rows = []
        for truth in shown:
            counts = [answers[truth][answer] for answer in shown]
            total = answers[truth].total()
            rows.append(_Row(names[truth], total, counts, total - sum(counts)))
        return _Matrix(rows, has_small_cells)

    if len(classes) <= _MOST_IN_LARGE_CELLS:
        matrices = [make_matrix(classes, False)]
    else:
        fine = classes if len(classes) <= _MOST_IN_SMALL_CELLS else most_confused[:_MOST_IN_SMALL_CELLS]
        large = most_confused[:_MOST_IN_LARGE_CELLS]
        matrices = [make_matrix(large, False), *([make_matrix(fine, True)] if len(fine) > len(large) else [])]
    values = {
        "matrices": [matrix for matrix in matrices if matrix.rows],
        "counted": counted,
        "num_classes": len(classes),
        "num_pairs": len(mistakes),
        "pairs": [
            _Pair(names[truth], names[answer], pairs[truth, answer], pairs[truth, answer] / answers[truth].total())
            for truth, answer in mistakes[:_MOST_PAIRS]
        ],
    }
    return Section("Confusion", "confusion.jinja", values)

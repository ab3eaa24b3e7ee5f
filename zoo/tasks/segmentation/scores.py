"""Intersection over union, from counts of pixels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from zoo.base.arrays import Array
from zoo.data.masks import IGNORED
from zoo.tasks.class_scores import score_classes, share_of
from zoo.tasks.results import Scores

_ROWS_AT_ONCE = 256  # counting makes eight bytes of each pixel


def count_confusion(truth: Array, answer: Array, classes: int) -> Array:
    """(classes, classes): the pixels of each true class that got each answer. Ignored ones are left out."""
    counts = np.zeros((IGNORED + 1) * classes, np.int64)
    for top in range(0, len(truth), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        counts += np.bincount((truth[rows].astype(np.intp) * classes + answer[rows]).ravel(), minlength=len(counts))
    return counts.reshape(-1, classes)[:classes]


def score_pixels(confusion: Array, names: Sequence[str], ignore: int | None = None) -> Scores:
    """The classes that count are those that are true or predicted somewhere, as in scikit-learn.

    A model may have a class for the value to `ignore`. Such an answer is wrong, but that class gets no score.
    """
    is_predicted = confusion.any(0) & (np.arange(len(names)) != ignore)
    seen = np.flatnonzero(is_predicted | confusion.any(1))
    hits, true, predicted = confusion.diagonal()[seen], confusion.sum(1)[seen], confusion.sum(0)[seen]
    seen_names = [names[index] for index in seen.tolist()]
    ious = share_of(hits, true + predicted - hits)
    overall = {"miou": float(ious.mean()), "pixel_accuracy": float(hits.sum() / true.sum())}
    by_class = score_classes(seen_names, hits, true, predicted).itemized
    itemized = {"per_class": dict(zip(seen_names, ious.tolist(), strict=True))}
    itemized |= {name: by_class[name] for name in ("per_class_precision", "per_class_recall")}
    pairs: Counter[tuple[str, str]] = Counter()
    for row, column in np.argwhere(confusion).tolist():
        pairs[names[row], names[column]] += int(confusion[row, column])
    return Scores(overall, itemized, pairs)

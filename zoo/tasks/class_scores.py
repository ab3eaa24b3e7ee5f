"""Precision, recall and F1, from counts by class. A share of nothing is 0, as in scikit-learn."""

from collections.abc import Sequence

import numpy as np

from zoo.base.arrays import Array
from zoo.tasks.results import Scores

MACRO_SCORES = ("macro_precision", "macro_recall", "macro_f1")


def score_classes(names: Sequence[str], hits: Array, true: Array, predicted: Array) -> Scores:
    """Of these classes, from how often each was rightly predicted, was true, and was predicted."""
    shares = {
        "precision": share_of(hits, predicted),
        "recall": share_of(hits, true),
        "f1": share_of(2 * hits, true + predicted),
    }
    overall = {f"macro_{score}": float(values.mean()) for score, values in shares.items()}
    # Two of ImageNet's classes are named "crane". Such a name goes to the one that has pictures.
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if name not in places or true[place]:
            places[name] = place
    itemized = {
        f"per_class_{score}": {name: float(values[place]) for name, place in places.items()}
        for score, values in shares.items()
    }
    return Scores(overall, itemized)


def share_of(parts: Array, wholes: Array) -> Array:
    return np.asarray(parts / np.maximum(wholes, 1))

"""The recipe's `class_weights`: how much each class counts in a loss."""

import logging
from collections.abc import Mapping
from typing import Literal

import numpy as np

from zoo.base import schema
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge, suggest
from zoo.data.labels import numbered, simplify_name

log = logging.getLogger(__name__)

ClassWeights = Literal["balanced", "tempered"] | tuple[float, ...] | dict[str, float]

_STRONG_IMBALANCE = 5  # the largest class over the smallest
_MOST_TEMPERED = 10  # so that a few stray labels cannot rule a step


def read_class_weights(value: object) -> ClassWeights | None:
    """As a recipe stores them. scikit-learn gives an array, and Keras's users write a mapping from indices."""
    if value is None:
        return None
    if isinstance(value, str) and value.lower() == "balanced":
        return "balanced"
    if isinstance(value, str) and value.lower() == "tempered":
        return "tempered"
    weights: tuple[float, ...] | dict[str, float]
    if isinstance(value, Mapping):
        by_name = {str(key): weight for key, weight in value.items()}
        weights = schema.structure(by_name, dict[str, float], "class_weights")
    elif isinstance(value, list | tuple | np.ndarray):
        weights = schema.structure(list(value), tuple[float, ...], "class_weights")
    else:
        raise ZooError(
            f"class_weights is {value!r:.60}. Give balanced, tempered, a list such as [1, 5], or a mapping such as "
            "{cat: 5}."
        )
    numbers = weights.values() if isinstance(weights, dict) else weights
    if not numbers or min(numbers) < 0:
        raise ZooError(f"class_weights must be one or more numbers of at least 0, not {value!r:.60}.")
    return weights


def weigh_classes(given: ClassWeights, classes: tuple[str, ...], balanced: Array) -> tuple[float, ...]:
    """A weight for each class, in the model's order. What is `balanced` depends on the task."""
    if given == "tempered":
        weights = tuple(np.minimum(np.sqrt(balanced), _MOST_TEMPERED).tolist())
    elif isinstance(given, str):
        weights = tuple(balanced.tolist())
    elif isinstance(given, dict):
        by_index = {_find_class(key, classes): weight for key, weight in given.items()}
        if len(by_index) < len(given):
            raise ZooError(f"class_weights names one class twice, among {abridge(given)}. Name each once.")
        weights = tuple(by_index.get(index, 1.0) for index in range(len(classes)))
    elif len(given) == len(classes):
        weights = given
    else:
        raise ZooError(
            f"class_weights has {len(given)} numbers, and there are {len(classes)} classes: {abridge(classes)}. "
            "Give one for each, in that order, or a mapping from their names."
        )
    if not any(weights):
        raise ZooError("class_weights are all 0, so nothing would be learnt. Raise one.")
    pairs = [f"{name} {weight:.3g}" for name, weight in zip(classes, weights, strict=True)]
    log.info("class weights: %s.", abridge(pairs))
    return weights


def balance(counts: Array) -> Array:
    """The weights under which every class that occurs counts the same. Their mean over the examples is 1."""
    occurs = counts > 0
    return np.where(occurs, counts.sum() / (occurs.sum() * np.maximum(counts, 1)), 1.0)


def note_imbalance(classes: tuple[str, ...], counts: Array) -> None:
    """`counts` are the training images of each class."""
    occurring = np.flatnonzero(counts)
    if not len(occurring):
        return
    largest = occurring[np.argmax(counts[occurring])]
    smallest = occurring[np.argmin(counts[occurring])]
    if counts[largest] >= _STRONG_IMBALANCE * counts[smallest]:
        log.warning(
            "the classes are imbalanced: %r has %d training images and %r has %d, so the model may neglect the rare "
            "ones. class_weights=balanced makes all count the same, and metric=macro_f1 picks the best model by all.",
            classes[largest],
            counts[largest],
            classes[smallest],
            counts[smallest],
        )


def _find_class(key: str, classes: tuple[str, ...]) -> int:
    """By its name, or else by its index, unless the classes have numbers for names."""
    if key in classes:
        return classes.index(key)
    alike = [index for index, name in enumerate(classes) if simplify_name(name) == simplify_name(key)]
    if len(alike) == 1:
        return alike[0]
    if key in numbered(len(classes)) and not any(name.isdecimal() for name in classes):
        return int(key)
    raise ZooError(f"class_weights names {key!r}, which is no class of the data. {suggest(key, classes)}")

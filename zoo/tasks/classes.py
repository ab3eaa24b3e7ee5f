"""Bringing a data set's classes and a model's together."""

import logging

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge, suggest
from zoo.data import labels
from zoo.data.dataset import Dataset
from zoo.graph.initializers import initial_weights
from zoo.graph.spec import ModelSpec

log = logging.getLogger(__name__)

_MOST_DIGITS = 8  # of a class that may stand for an index


def has_same_classes(spec: ModelSpec, train: Dataset) -> bool:
    return set(labels.find_indices(train.classes, spec)) == set(range(spec.num_classes))


def with_data_classes(spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
    """The model with the data's classes. A head for as many other classes is replaced."""
    if train.is_by_index and spec.labels:
        log.info("the targets of %s are taken as indices of %s: %s.", train.origin, spec.name, abridge(spec.labels))
        return spec, weights
    if has_same_classes(spec, train):
        return spec, weights
    if train.is_by_index:
        log.info("the classes of %s have no names. To name them, give --labels FILE or labels=[...].", train.origin)
    if spec.labels:
        weights = weights | initial_weights(spec.graph, seed, spec.graph.head_params)
        log.warning("%s has other classes than %s, so the head is new.", train.origin, spec.name)
    return evolve(spec, labels=train.classes, label_ids=()), weights


def renumber(dataset: Dataset, spec: ModelSpec, used: Array) -> tuple[Array, tuple[str, ...]]:
    """The model's index for each of the data's `used` classes; and the model's classes, spelt as in the data."""
    if dataset.is_by_index:
        return _keep_indices(dataset, spec)
    names = tuple(dataset.classes[index] for index in used)
    indices = _model_indices(names, dataset, spec)
    table = np.zeros(len(dataset.classes), np.int64)
    table[used] = indices
    spellings = dict(zip(indices, names, strict=True))
    return table, tuple(spellings.get(index, spec.label(index)) for index in range(spec.num_classes))


def _keep_indices(dataset: Dataset, spec: ModelSpec) -> tuple[Array, tuple[str, ...]]:
    count = len(dataset.classes)
    if count > spec.num_classes:
        raise ZooError(
            f"{dataset.origin} has the class {count - 1}, and the {spec.num_classes} of {spec.name} count from 0. "
            "Correct its targets, or name the classes with labels=[...]."
        )
    return np.arange(count), tuple(map(spec.label, range(spec.num_classes)))


def _model_indices(names: tuple[str, ...], dataset: Dataset, spec: ModelSpec) -> list[int]:
    by_name = labels.find_indices(names, spec)
    matched = [index for index in by_name if index is not None]
    if len(matched) == len(names):
        return matched
    if not matched and all(_is_index(name, spec) for name in names):
        log.warning("the classes of %s are taken as indices of %s, from 0.", dataset.origin, spec.name)
        _warn_of_text_order(names, spec)
        return list(map(int, names))
    if not spec.labels and len(dataset.classes) == spec.num_classes:
        order = abridge(dataset.classes)
        log.warning("%s has no labels, so its classes are taken to be %s, in that order.", spec.name, order)
        return [dataset.classes.index(name) for name in names]
    unmatched = [name for name, index in zip(names, by_name, strict=True) if index is None]
    remedy = suggest(unmatched[0], spec.labels) if spec.labels else "Give it labels with `zoo convert --labels`."
    raise ZooError(
        f"{dataset.origin} has classes that match no single label of {spec.name}: {abridge(unmatched)}. {remedy}"
    )


def _warn_of_text_order(names: tuple[str, ...], spec: ModelSpec) -> None:
    """Keras and torchvision sort class folders as text, so a model that they trained has folder 10 as its class 2."""
    text_order = sorted(labels.numbered(spec.num_classes))
    is_padded = any(name != str(int(name)) for name in names)
    if spec.labels or is_padded or all(text_order[int(name)] == name for name in names):
        return
    log.warning(
        "Keras sorts numbered folders as text: %s. If %s was trained on such folders, these scores are wrong. Then "
        "list the folders in that order, one a line, and give the file to `zoo convert --labels`.",
        abridge(text_order),
        spec.name,
    )


def _is_index(name: str, spec: ModelSpec) -> bool:
    return name.isdecimal() and len(name) <= _MOST_DIGITS and int(name) < spec.num_classes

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


def has_the_same(spec: ModelSpec, train: Dataset) -> bool:
    return set(labels.by_name(train.classes, spec)) == set(range(spec.num_classes))


def for_data(spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
    """The model with the data's classes. A head for as many other classes is replaced."""
    if has_the_same(spec, train):
        return spec, weights
    if spec.labels:
        weights = weights | initial_weights(spec.graph, seed, spec.graph.head_params)
        log.warning("%s has other classes than %s, so the head is new.", train.origin, spec.name)
    return evolve(spec, labels=train.classes, label_ids=()), weights


def renumbered(dataset: Dataset, spec: ModelSpec, used: Array) -> tuple[Array, tuple[str, ...]]:
    """The model's index for each of the data's `used` classes; and the model's classes, spelt as in the data."""
    names = tuple(dataset.classes[index] for index in used)
    table, found = np.zeros(len(dataset.classes), np.int64), _indices(names, dataset, spec)
    table[used] = found
    spelt = dict(zip(found, names, strict=True))
    return table, tuple(spelt.get(index, spec.label(index)) for index in range(spec.num_classes))


def _indices(classes: tuple[str, ...], dataset: Dataset, spec: ModelSpec) -> list[int]:
    found = labels.by_name(classes, spec)
    if None not in found:
        return [index for index in found if index is not None]
    unmatched = not any(index is not None for index in found)
    if unmatched and all(name.isdecimal() and len(name) < 9 and int(name) < spec.num_classes for name in classes):
        log.warning("the classes of %s are taken as indices of %s, from 0.", dataset.origin, spec.name)
        return list(map(int, classes))
    if not spec.labels and len(dataset.classes) == spec.num_classes:
        order = abridge(dataset.classes)
        log.warning("%s has no labels, so its classes are taken to be %s, in that order.", spec.name, order)
        return [dataset.classes.index(name) for name in classes]
    strangers = [name for name, index in zip(classes, found, strict=True) if index is None]
    remedy = suggest(strangers[0], spec.labels) if spec.labels else "Give it labels with `zoo convert --labels`."
    raise ZooError(
        f"{dataset.origin} has classes that match no single label of {spec.name}: {abridge(strangers)}. {remedy}"
    )

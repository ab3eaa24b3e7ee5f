"""The labels and preprocessing that a user states for a model whose source does not."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.files.paths import PathLike
from zoo.files.text import read_labels
from zoo.graph.spec import ModelSpec, Preprocessing


def with_labels(spec: ModelSpec, labels: PathLike | Sequence[str] | None) -> ModelSpec:
    if labels is None:
        return spec
    names = read_labels(labels) if isinstance(labels, str | os.PathLike) else labels
    return evolve(spec, labels=schema.structure(names, tuple[str, ...], "labels"), label_ids=())


def with_preprocessing(spec: ModelSpec, preprocessing: Preprocessing | Mapping[str, Any] | None) -> ModelSpec:
    """A mapping changes only the fields that it has."""
    if preprocessing is None:
        return spec
    if not isinstance(preprocessing, Mapping):
        return evolve(spec, preprocessing=schema.structure(preprocessing, Preprocessing, "preprocessing"))
    fields = schema.unstructure(spec.preprocessing) | dict(preprocessing)
    changed = schema.structure(fields, Preprocessing, "preprocessing")
    if "mean" in preprocessing and "scale" not in preprocessing:
        _check_mean_suits_scale(changed)
    return evolve(spec, preprocessing=changed)


def _check_mean_suits_scale(preprocessing: Preprocessing) -> None:
    mean, scale = preprocessing.mean, preprocessing.scale
    mean_is_fraction = max(mean) <= 1
    pixels_are_fractions = scale < 1
    if any(mean) and mean_is_fraction != pixels_are_fractions:
        raise ZooError(f"a mean of {mean} does not suit pixels scaled by {scale:g}. Give --scale too: 1 or 1/255.")

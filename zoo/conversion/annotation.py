"""The task, labels and preprocessing that a user states for a model whose source does not."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.files.paths import PathLike
from zoo.files.text import read_labels
from zoo.graph.adapt import with_record
from zoo.graph.evidence import input_rescalings, takes_pixels
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.task_records import Classification, Regression
from zoo.weights.foreign import Lifted

log = logging.getLogger(__name__)


def with_task_of(spec: ModelSpec, original: Lifted | None) -> ModelSpec:
    """A named classifier that took all of a foreign model's weights, with the meaning that its outputs had there."""
    if original is None or not isinstance(spec.task, Classification):
        return spec
    theirs = original.spec
    if not theirs.task.HAS_HEAD or theirs.graph.output_types[0].channels != spec.num_classes:
        return spec
    if isinstance(theirs.task, Regression) and theirs.graph.last_activation() != spec.graph.last_activation():
        log.warning("%s lacks the last activation of %s, so its outputs differ by that.", spec.name, theirs.name)
    return with_record(spec, theirs.task)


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


def warn_if_scaled_twice(spec: ModelSpec) -> None:
    """The parity check cannot see this, since it gives both models the same input."""
    preprocessing = spec.preprocessing
    shifts = any(preprocessing.mean)
    scales = any(not math.isclose(preprocessing.scale, std) for std in preprocessing.std)
    for layer, rescaling in input_rescalings(spec.graph).items():
        if takes_pixels(rescaling) and (scales or shifts):
            remedy = "Leave out --scale, --mean and --std"
        elif shifts and any(rescaling.offset):
            remedy = "Leave out --mean and --std"
        else:
            continue
        log.warning(
            "%s already scales its input, in the layer %s, so pictures will be scaled twice. %s, unless it was "
            "trained that way.",
            spec.name,
            layer,
            remedy,
        )
        return


def _check_mean_suits_scale(preprocessing: Preprocessing) -> None:
    mean, scale = preprocessing.mean, preprocessing.scale
    mean_is_fraction = max(mean) <= 1
    pixels_are_fractions = scale < 1
    if any(mean) and mean_is_fraction != pixels_are_fractions:
        raise ZooError(f"a mean of {mean} does not suit pixels scaled by {scale:g}. Give --scale too: 1 or 1/255.")

"""The outputs, task, preprocessing and labels that a user states, in place of what a model's source says."""

import logging
import math
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from attrs import evolve, fields_dict, frozen

from zoo.base import schema
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError
from zoo.files.paths import PathLike
from zoo.files.text import read_labels
from zoo.graph.evidence import input_rescalings, takes_pixels
from zoo.graph.spec import ModelSpec, Preprocessing, as_stated
from zoo.tasks import lookup as tasks

log = logging.getLogger(__name__)

OutputsArgument = str | Sequence[str] | None
PreprocessingArgument = Preprocessing | Mapping[str, Any] | None  # a mapping changes only the fields that it has
LabelsArgument = PathLike | Sequence[str] | None

_SCALING = {"scale", "mean", "std"}


@frozen(eq=False)
class Statement:
    """None, or no outputs, keeps what the model has."""

    outputs: tuple[str, ...] = ()
    task: str | None = None
    preprocessing: PreprocessingArgument = None
    labels: tuple[str, ...] | None = None

    def apply(self, spec: ModelSpec, weights: Weights, source_classes: int) -> ModelSpec:
        """All but the cut. Labels for the classes of the source's head do not pass to a new one."""
        spec = _with_preprocessing(spec, self.preprocessing)
        if self.preprocessing:
            _warn_if_scaled_twice(spec)
        if self.task is not None:
            spec = tasks.settle(spec, weights, self.task)
        if self.labels is None:
            return spec
        if not spec.num_classes:
            raise ZooError(f"the outputs of {spec.name} are no classes that labels could name. Name its task too.")
        has_new_head = spec.num_classes != source_classes
        if has_new_head and len(self.labels) == source_classes:
            return spec
        return evolve(spec, labels=self.labels, label_ids=())


def split_statement(options: Mapping[str, Any], taken: Collection[str] = ()) -> tuple[Statement, dict[str, Any]]:
    """The statement among a model's options, checked; and the others. Those that are `taken` are its own fields."""
    keys = fields_dict(Statement).keys() - taken
    stated = {key: value for key, value in options.items() if key in keys and value is not None}
    if "task" in stated:
        tasks.named(stated["task"])
    if "outputs" in stated:
        stated["outputs"] = _check_outputs(stated["outputs"])
    if "preprocessing" in stated:
        schema.structure(stated["preprocessing"], Preprocessing, "preprocessing")
    if "labels" in stated:
        stated["labels"] = check_labels(stated["labels"])
    return Statement(**stated), {key: value for key, value in options.items() if key not in keys}


def check_labels(labels: LabelsArgument) -> tuple[str, ...]:
    names = read_labels(labels) if isinstance(labels, str | os.PathLike) else labels
    return schema.structure(names, tuple[str, ...], "labels")


def _check_outputs(outputs: object) -> tuple[str, ...]:
    names = schema.structure([outputs] if isinstance(outputs, str) else outputs, tuple[str, ...], "outputs")
    if not names or len(set(names)) < len(names):
        raise ZooError("outputs must name at least one layer, and each only once. `zoo show` lists the layers.")
    return names


def _with_preprocessing(spec: ModelSpec, preprocessing: PreprocessingArgument) -> ModelSpec:
    if preprocessing is None:
        return spec
    if isinstance(preprocessing, Preprocessing):
        if spec.task.NEEDS_WHOLE_PICTURE and _has_usual_crop(preprocessing):
            own = spec.preprocessing
            log.warning("%s must see the whole picture, so its resize stays %s.", spec.name, own.resize)
            preprocessing = evolve(preprocessing, resize=own.resize, crop_fraction=own.crop_fraction)
        return as_stated(evolve(spec, preprocessing=preprocessing), "preprocessing")
    fields = schema.unstructure(spec.preprocessing) | dict(preprocessing)
    changed = schema.structure(fields, Preprocessing, "preprocessing")
    if "mean" in preprocessing and "scale" not in preprocessing:
        _check_mean_suits_scale(changed)
    spec = evolve(spec, preprocessing=changed)
    return as_stated(spec, "preprocessing") if preprocessing.keys() & _SCALING else spec


def _has_usual_crop(preprocessing: Preprocessing) -> bool:
    """As one has that states only a mean and a std."""
    usual = Preprocessing()
    return (preprocessing.resize, preprocessing.crop_fraction) == (usual.resize, usual.crop_fraction)


def _warn_if_scaled_twice(spec: ModelSpec) -> None:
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

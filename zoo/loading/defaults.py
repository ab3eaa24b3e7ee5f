"""Telling the user which of a model's input size, preprocessing and labels nobody has stated."""

import logging

from attrs import evolve

from zoo.graph.evidence import input_rescalings, takes_pixels
from zoo.graph.spec import UNSCALED, Default, ModelSpec
from zoo.loading.reference import Named
from zoo.loading.request import Request
from zoo.loading.sources import Contents

log = logging.getLogger(__name__)

Notes = dict[Default, str]  # each is a clause

_OF_A_NAME = "is only the default of this model. Weights may need another; a tag or a model file brings its own"
_STATE_PREPROCESSING = "State it with --scale, --mean and --std, or with preprocessing="
_STATE_LABELS = "State them with --labels, or with labels="
_OF_A_SOURCE: Notes = {
    "input_size": "the input size is only a default, since the source does not state it. State it with --input-size",
    "preprocessing": f"the preprocessing is only a default, since the source does not state it. {_STATE_PREPROCESSING}",
    "labels": f"the labels are only numbers, since the source does not state them. {_STATE_LABELS}",
}


def find_defaults(request: Request, contents: Contents, spec: ModelSpec) -> Notes:
    """For `zoo show`, which must not give them as facts."""
    is_plain_name = contents.model is None and isinstance(request.model, Named) and request.model.entry.module
    if not is_plain_name:
        return {subject: _OF_A_SOURCE[subject] for subject in spec.defaults if subject != "labels" or spec.num_classes}
    notes: Notes = {}
    if not request.user_options().get("input_size"):
        notes["input_size"] = f"the input size {_OF_A_NAME}"
    if request.statement.preprocessing is None:
        notes["preprocessing"] = f"the preprocessing {_OF_A_NAME}"
    return notes


def warn_of_default_preprocessing(spec: ModelSpec) -> None:
    """A model whose first layers scale its pixels has stated the part that matters most."""
    how = spec.preprocessing
    if "preprocessing" not in spec.defaults:
        return
    if how == UNSCALED and any(map(takes_pixels, input_rescalings(spec.graph).values())):
        return
    if how == UNSCALED:
        default = "pixels will pass unscaled, as RGB from 0 to 255"
    else:
        default = f"it gets a scale of {how.scale:.4g}, a mean of {how.mean} and a std of {how.std}"
    log.warning(
        "%s does not say how its input is prepared, so %s. That preprocessing is only a default. %s.",
        spec.name,
        default,
        _STATE_PREPROCESSING,
    )


def warn_of_default_labels(spec: ModelSpec) -> None:
    if "labels" in spec.defaults and spec.num_classes:
        log.warning("%s has no labels, so by default its classes go by their numbers. %s.", spec.name, _STATE_LABELS)


def for_training(spec: ModelSpec) -> ModelSpec:
    """The model that a run starts from. Once it is trained with its defaults, they are facts."""
    warn_of_default_preprocessing(spec)
    return evolve(spec, defaults=())

"""Masks whose classes go only by their ids, grey levels or colours, and the classes of a model."""

import logging

from attrs import evolve

from zoo.base.errors import ZooError, abridge
from zoo.data import labels
from zoo.data.dataset import Dataset
from zoo.graph.spec import ModelSpec

log = logging.getLogger(__name__)


def choose_matching(dataset: Dataset, spec: ModelSpec) -> Dataset:
    """A model that was trained on such masks has their values for labels, which say more than their order does."""
    are_all_known = None not in labels.find_indices(dataset.classes, spec)
    if are_all_known or (_are_colours(dataset.classes) and _are_colours(spec.labels)):
        return evolve(dataset, is_by_index=False)
    return dataset


def check_indices(dataset: Dataset, spec: ModelSpec) -> None:
    """For classes that are taken in their order. Raises ZooError if they are too many, and warns if that is a guess."""
    names = dataset.classes
    if len(names) > spec.num_classes:
        last = len(names) - 1 if _are_colours(names) else names[-1]
        raise ZooError(
            f"the masks of {dataset.origin} have {len(names)} classes, up to {names[-1]}, and {spec.name} has "
            f"{spec.num_classes}. If one marks unlabelled pixels, give it, as in --ignore {last}. Or else train the "
            "model on these masks."
        )
    has_plain_order = names in (labels.numbered(len(names)), ("0", "255"))
    if len(names) < spec.num_classes or not has_plain_order:
        pairs = abridge(f"{name} for {spec.label(index)}" for index, name in enumerate(names))
        log.warning(
            "the classes of %s have no names, so they are taken in order for those of %s: %s. If that is wrong, name "
            "them in a table beside the masks.",
            dataset.origin,
            spec.name,
            pairs,
        )


def _are_colours(names: tuple[str, ...]) -> bool:
    return bool(names) and all(name.startswith("#") for name in names)

"""The names that a user's sequence has for its class indices."""

from collections.abc import Mapping
from typing import Any

from zoo.data.sequences.items import BOX_LABEL_KEYS, find_target_key, has_boxes


def find_class_names(sequence: Any) -> tuple[str, ...] | None:
    """Paddle's data sets have `classes`, Hugging Face's have `features`, and a subset has its `dataset`."""
    for attribute in ("classes", "class_names"):
        names = getattr(sequence, attribute, None)
        if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
            return tuple(names)
    if isinstance(features := getattr(sequence, "features", None), Mapping):
        return _find_in_feature(features if has_boxes(features) else features[find_target_key(features)])
    is_subset = hasattr(sequence, "dataset") and hasattr(sequence, "indices")
    return find_class_names(sequence.dataset) if is_subset else None


def _find_in_feature(feature: Any) -> tuple[str, ...] | None:
    """Those of a ClassLabel, which may lie in a list, or among the fields of a box."""
    if isinstance(feature, Mapping):
        return next((_find_in_feature(feature[key]) for key in BOX_LABEL_KEYS if key in feature), None)
    if hasattr(feature, "feature"):
        return _find_in_feature(feature.feature)
    return tuple(feature.names) if hasattr(feature, "names") else None

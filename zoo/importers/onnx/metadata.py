"""What the metadata of an ONNX file says of its labels and its pictures."""

import re
from collections.abc import Mapping

import yaml
from attrs import evolve

from zoo.base import limits
from zoo.graph.spec import UNSCALED, Preprocessing
from zoo.importers.tracing.foreign import Description

# Windows ML's names, from ONNX's own docs on metadata.
_RANGES = {
    "nominalrange_0_255": UNSCALED,
    "normalized_0_1": evolve(UNSCALED, scale=1 / 255),
    "normalized_1_1": evolve(UNSCALED, scale=1 / 255, mean=(0.5,), std=(0.5,)),
}


def describe(metadata: Mapping[str, str]) -> Description:
    return Description(_read_size(metadata), _read_preprocessing(metadata), _read_labels(metadata))


def _read_size(metadata: Mapping[str, str]) -> tuple[int, int] | None:
    """Ultralytics writes the height and the width of the export, also where it leaves them free."""
    sides = re.fullmatch(r"\[([1-9]\d{0,3}), ?([1-9]\d{0,3})\]", metadata.get("imgsz", ""))
    return (int(sides[1]), int(sides[2])) if sides else None


def _read_preprocessing(metadata: Mapping[str, str]) -> Preprocessing | None:
    lowered = {key.lower(): value.lower() for key, value in metadata.items()}
    preprocessing = _RANGES.get(lowered.get("image.nominalpixelrange", ""))
    if preprocessing and lowered.get("image.bitmappixelformat", "").startswith("bgr"):
        return evolve(preprocessing, channel_order="bgr")
    return preprocessing


def _read_labels(metadata: Mapping[str, str]) -> tuple[str, ...]:
    """RapidAI writes one a line, and Ultralytics a mapping from each class's number."""
    if "character" in metadata:
        return tuple(metadata["character"].splitlines())
    text = metadata.get("names", "")
    try:
        names = yaml.load(text, yaml.BaseLoader) if len(text) < limits.YAML_BYTES else None
    except (yaml.YAMLError, RecursionError):
        return ()
    if not isinstance(names, dict) or list(names) != [str(index) for index in range(len(names))]:
        return ()
    return tuple(names.values()) if all(isinstance(name, str) for name in names.values()) else ()

"""TF1 and TF2 checkpoints, and the variables of a SavedModel. No graph is ever imported or run."""

import glob
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from attrs import frozen

from zoo.files.untrusted import reading
from zoo.weights.checkpoint import MOVING_AVERAGE, NOT_A_WEIGHT, OPTIMIZER_STATE, TENSORFLOW, Checkpoint
from zoo.weights.matching.order import parse_counters, sort_by_counters

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_SHADOW = "/ExponentialMovingAverage"
_POSITIONAL = re.compile(
    r"(^|/)(layer_with_weights-\d+|_?(operations|layers)/\d+|_?(\w+_)?(variables|weights)/\d+)(/|$)"
)
_SLOT_NAME = re.compile(r"_(momentum|velocity|average|accumulator|vhat)$")
_SECOND_COPY = "_all_variables/"  # some versions of Keras export every variable twice
_CHECKSUM_BYTES = 4


@frozen
class _Variables:
    """From the checkpoint's keys to the names that the tensors get."""

    weights: dict[str, str]
    averages: dict[str, str]  # a moving average gets the name of its weight
    ordered: bool


def read_checkpoint(prefix: Path) -> Checkpoint:
    with reading(prefix, "a TensorFlow checkpoint"):
        reader = tf.train.load_checkpoint(os.path.abspath(prefix))  # so that it is never taken for a URL
        shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        _check_sizes(prefix, reader, shapes, dtypes)
        keys = sorted((key for key in shapes if dtypes[key].is_floating and shapes[key]), key=parse_counters)
        variables = _find_object_based(reader, keys) if _OBJECT_GRAPH in shapes else _find_name_based(prefix, keys)
        tensors = {name: np.asarray(reader.get_tensor(key)) for key, name in variables.weights.items()}
        averaged = {name: np.asarray(reader.get_tensor(key)) for key, name in variables.averages.items()}
    unused = [key for key in sorted(shapes) if key not in variables.weights]
    left_out = {key.removesuffix(_VALUE): OPTIMIZER_STATE if key in keys else NOT_A_WEIGHT for key in unused}
    left_out |= {key.removesuffix(_VALUE): MOVING_AVERAGE for key in variables.averages}
    return Checkpoint(
        str(prefix),
        "TensorFlow checkpoint",
        tensors,
        TENSORFLOW,
        ordered=variables.ordered,
        left_out=left_out,
        averaged=averaged,
    )


def _check_sizes(prefix: Path, reader: Any, shapes: dict[str, list[int]], dtypes: dict[str, tf.DType]) -> None:
    stored = sum(map(os.path.getsize, glob.glob(f"{glob.escape(str(prefix))}.data-*-of-*")))
    unsized = [key for key in shapes if not dtypes[key].is_numeric and not dtypes[key].is_bool]
    declared = sum(math.prod(shapes[key]) * dtypes[key].size for key in shapes if key not in unsized)
    if declared > stored:
        raise ValueError(f"its index declares {declared} bytes, and its data files hold {stored}")
    if all(dtypes[key] == tf.string and not shapes[key] for key in unsized):
        declared += sum(_stored_size(reader.get_tensor(key)) for key in unsized)
        if declared != stored:
            raise ValueError(f"its index declares {declared} bytes, and its data files hold {stored}")


def _stored_size(string: bytes) -> int:
    """A string is stored after its length, at seven bits a byte, and a checksum."""
    length_bytes = max(1, math.ceil(len(string).bit_length() / 7))
    return length_bytes + _CHECKSUM_BYTES + len(string)


def _find_name_based(prefix: Path, keys: list[str]) -> _Variables:
    """TF1, where a key is the variable's name. Only a .meta file has the order of creation."""
    all_keys = set(keys)
    weights = [key for key in keys if not _is_named_after_another(key, all_keys)]
    shadows = [key for key in keys if key.endswith(_SHADOW)]
    averages = {key: name for name in weights for key in shadows if f"/{key}".endswith(f"/{name}{_SHADOW}")}
    ordered = False
    meta = Path(f"{prefix}.meta")
    if meta.is_file():
        graph = tf.compat.v1.MetaGraphDef.FromString(meta.read_bytes()).graph_def
        position = {node.name: index for index, node in enumerate(graph.node)}
        ordered = all(name in position for name in weights)
        if ordered:
            weights.sort(key=lambda name: position[name])
    return _Variables({name: name for name in weights}, averages, ordered)


def _is_named_after_another(key: str, keys: set[str]) -> bool:
    """As a slot or a moving average is: conv1/kernel/Adam."""
    parts = key.split("/")
    outer_scopes = ["/".join(parts[:end]) for end in range(1, len(parts))]
    # A slot made inside a scope repeats it before the variable's name: tower/tower/conv1/kernel/Adam.
    without_repeat = ["/".join(parts[start:-1]) for start in range(1, len(parts) - 2)]
    return not keys.isdisjoint(outer_scopes + without_repeat)


def _find_object_based(reader: Any, keys: list[str]) -> _Variables:
    """TF2, where a key is the path of attributes that leads to a variable."""
    variable_names = _read_variable_names(reader, keys)
    slots = [key for key in keys if _is_slot(key, variable_names[key])]
    not_weights = {*slots, *_find_second_copies(variable_names)}
    weights = _name_weights({key: name for key, name in variable_names.items() if key not in not_weights})
    averages = {}
    for slot in slots:
        weight_key = slot.partition("/.OPTIMIZER_SLOT")[0] + _VALUE
        if "/average/" in slot and weight_key in weights:
            averages[slot] = weights[weight_key]
    holders = list(dict.fromkeys(map(_holder_of, weights)))
    return _Variables(weights, averages, ordered=sort_by_counters(holders) is not None)


def _read_variable_names(reader: Any, keys: list[str]) -> dict[str, str]:
    """The name that the variable of every key had in its program; empty if none was stored."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    nodes = TrackableObjectGraph.FromString(reader.get_tensor(_OBJECT_GRAPH)).nodes
    stored = {attribute.checkpoint_key: attribute.full_name for node in nodes for attribute in node.attributes}
    return {key: stored.get(key, "") for key in keys}


def _is_slot(key: str, variable_name: str) -> bool:
    # Keras's optimizer lists the model's variables, and can be the shortest path to them.
    of_optimizer = "optimizer" in key.lower() and "/_trainable_variables/" not in key
    return of_optimizer or bool(_SLOT_NAME.search(variable_name))


def _find_second_copies(variable_names: dict[str, str]) -> list[str]:
    originals = {name for key, name in variable_names.items() if name and not key.startswith(_SECOND_COPY)}
    return [key for key, name in variable_names.items() if key.startswith(_SECOND_COPY) and name in originals]


def _name_weights(variable_names: dict[str, str]) -> dict[str, str]:
    """By their paths. Where those are only counts, the variables' names serve, if they tell all of them apart."""
    paths_are_counts = any(_POSITIONAL.search(key) for key in variable_names)
    distinct_names = set(variable_names.values()) - {""}
    if paths_are_counts and len(distinct_names) == len(variable_names):
        return variable_names
    return {key: key.removesuffix(_VALUE) for key in variable_names}


def _holder_of(key: str) -> str:
    """The path of the layer that holds a variable, or of the variable itself if a list holds it."""
    path = key.removesuffix(_VALUE)
    parent, _, attribute = path.rpartition("/")
    return path if attribute.isdigit() else parent

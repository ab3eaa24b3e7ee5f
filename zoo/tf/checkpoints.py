"""TF1 and TF2 checkpoints, and the variables of a SavedModel. No graph is ever imported or run."""

import glob
import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.files.untrusted import reading
from zoo.weights.checkpoint import TENSORFLOW, Checkpoint
from zoo.weights.matching.order import counted, natural_key

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_SHADOW = "/ExponentialMovingAverage"
_POSITIONAL = re.compile(
    r"(^|/)(layer_with_weights-\d+|_?(operations|layers)/\d+|_?(\w+_)?(variables|weights)/\d+)(/|$)"
)


def read_checkpoint(prefix: Path) -> Checkpoint:
    with reading(prefix, "a TensorFlow checkpoint"):
        reader = tf.train.load_checkpoint(os.path.abspath(prefix))  # so that it is never taken for a URL
        shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        _check_sizes(prefix, reader, shapes, dtypes)
        keys = sorted((key for key in shapes if dtypes[key].is_floating and shapes[key]), key=natural_key)
        names, shadows, ordered = _object_based(reader, keys) if _OBJECT_GRAPH in shapes else _name_based(prefix, keys)
        tensors = {name: np.asarray(reader.get_tensor(key)) for key, name in names.items()}
        averaged = {name: np.asarray(reader.get_tensor(key)) for key, name in shadows.items()}
    left_out = {
        key.removesuffix(_VALUE): "optimizer state" if key in keys else "not a weight"
        for key in sorted(shapes)
        if key not in names
    }
    left_out |= dict.fromkeys((key.removesuffix(_VALUE) for key in shadows), "a moving average")
    return Checkpoint(
        str(prefix), "TensorFlow checkpoint", tensors, TENSORFLOW, ordered, left_out=left_out, averaged=averaged
    )


def _check_sizes(prefix: Path, reader: Any, shapes: dict[str, list[int]], dtypes: dict[str, tf.DType]) -> None:
    stored = sum(map(os.path.getsize, glob.glob(f"{glob.escape(str(prefix))}.data-*-of-*")))
    others = [key for key in shapes if not dtypes[key].is_numeric and not dtypes[key].is_bool]
    declared = sum(math.prod(shapes[key]) * dtypes[key].size for key in shapes if key not in others)
    if declared > stored:
        raise ValueError(f"its index declares {declared} bytes, and its data files hold {stored}")
    if all(dtypes[key] == tf.string and not shapes[key] for key in others):
        # A string is stored after its length, as a varint, and a four-byte checksum.
        lengths = [len(reader.get_tensor(key)) for key in others]
        declared += sum(length + 4 + max(1, -(-length.bit_length() // 7)) for length in lengths)
        if declared != stored:
            raise ValueError(f"its index declares {declared} bytes, and its data files hold {stored}")


def _name_based(prefix: Path, keys: list[str]) -> tuple[dict[str, str], dict[str, str], bool]:
    """A slot or a shadow is named after its variable: conv1/kernel/Adam. Only a .meta file has the creation order."""
    known = set(keys)

    def is_slot(key: str) -> bool:
        parts = key.split("/")
        # A slot made inside a scope repeats it before the variable's name.
        return any(
            "/".join(parts[start:end]) in known
            for end in range(1, len(parts))
            for start in range(end)
            if start == 0 or end == len(parts) - 1 > start + 1
        )

    weights = [key for key in keys if not is_slot(key)]
    shadows = {
        key: name
        for name in weights
        for key in keys
        if key.endswith(_SHADOW) and f"/{key}".endswith(f"/{name}{_SHADOW}")
    }
    meta = Path(f"{prefix}.meta")
    if not meta.is_file():
        return dict(zip(weights, weights, strict=True)), shadows, False
    graph = tf.compat.v1.MetaGraphDef.FromString(meta.read_bytes()).graph_def
    place = {node.name: index for index, node in enumerate(graph.node)}
    if ordered := all(name in place for name in weights):
        weights.sort(key=place.__getitem__)
    return dict(zip(weights, weights, strict=True)), shadows, ordered


def _object_based(reader: Any, keys: list[str]) -> tuple[dict[str, str], dict[str, str], bool]:
    """A key is the path of attributes that leads to a variable. Where that is only a count, its own name serves."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    nodes = TrackableObjectGraph.FromString(reader.get_tensor(_OBJECT_GRAPH)).nodes
    own = {attribute.checkpoint_key: attribute.full_name for node in nodes for attribute in node.attributes}
    paths = {key: key.removesuffix(_VALUE) for key in keys}
    # Keras's optimizer lists the model's variables, and can be the shortest path to them.
    slots = {key for key in keys if "optimizer" in key.lower() and "/_trainable_variables/" not in key}
    slots |= {key for key in keys if re.search(r"_(momentum|velocity|average|accumulator|vhat)$", own.get(key, ""))}
    # Some versions of Keras export every variable twice.
    once = {own.get(key) for key in keys if not key.startswith("_all_variables/")} - {None, ""}
    weights = [
        key for key in keys if key not in slots and not (key.startswith("_all_variables/") and own.get(key) in once)
    ]
    names = {key: paths[key] for key in weights}
    if any(_POSITIONAL.search(key) for key in weights) and len(
        {own.get(key) or None for key in weights} - {None}
    ) == len(weights):
        names = {key: own[key] for key in weights}
    shadows = {
        key: names[base]
        for key in slots
        if "/average/" in key and (base := key.partition("/.OPTIMIZER_SLOT")[0] + _VALUE) in names
    }
    holders = list(
        dict.fromkeys(
            path if path.rpartition("/")[2].isdigit() else path.rpartition("/")[0]
            for path in map(paths.__getitem__, weights)
        )
    )
    return names, shadows, counted(holders) is not None

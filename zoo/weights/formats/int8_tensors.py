"""An Int8Model inside a model file: a record for the header, and tensors under names such as `int8/fc.weight`.

The file holds each kernel once. The model's own, for the frameworks, is worked out from the int8 graph's.
"""

import numpy as np
from attrs import frozen

from zoo.base import limits, schema
from zoo.base.arrays import Array, Weights
from zoo.graph.graph import Graph
from zoo.graph.int8 import Fidelity, Grid, Int8Model, Rounding, Unfolding
from zoo.graph.spec import ModelSpec

_FOLDERS = ("int8", "steps", "by_filter", "by_channel")


@frozen
class _Record:
    graph: Graph
    grids: dict[str, Grid]
    fidelity: Fidelity | None


def pack(weights: Weights, model: Int8Model) -> tuple[object, Weights]:
    """The record, and all of the file's tensors."""
    by_folder = {
        "int8": model.weights,
        "steps": model.rounding.steps,
        "by_filter": {name: each.by_filter for name, each in model.unfoldings.items()},
        "by_channel": {name: each.by_channel for name, each in model.unfoldings.items()},
    }
    tensors = {name: array for name, array in weights.items() if name not in model.unfoldings}
    tensors |= {f"{folder}/{name}": array for folder, arrays in by_folder.items() for name, array in arrays.items()}
    return schema.unstructure(_Record(model.graph, model.rounding.grids, model.fidelity)), tensors


def unpack(record: dict[str, dict[str, list[object]]], tensors: Weights, spec: ModelSpec) -> tuple[Weights, Int8Model]:
    """The model's own weights in float32, and the Int8Model. Raises ValueError and the like for a damaged file."""
    limits.check_layers(len(record["graph"]["nodes"]))
    stored = schema.structure(record, _Record, f"the int8 form of {spec.name}")
    by_folder: dict[str, dict[str, Array]] = {folder: {} for folder in ("", *_FOLDERS)}
    for key, array in tensors.items():
        folder, _, name = key.rpartition("/")
        by_folder[folder][name] = array
        if folder and not np.isfinite(array).all():
            raise ValueError(f"{key} is not finite")
    unfoldings = {name: Unfolding(each, by_folder["by_channel"][name]) for name, each in by_folder["by_filter"].items()}
    rounding = Rounding(stored.grids, by_folder["steps"])
    model = Int8Model(stored.graph, by_folder["int8"], rounding, unfoldings, stored.fidelity)
    if (model.graph.input_shape, model.graph.output_types) != (spec.graph.input_shape, spec.graph.output_types):
        raise ValueError("its int8 graph is for another model")
    folded = rounding.float_weights(model.graph, model.weights)
    own = {name: each.apply(folded[name]).reshape(spec.graph.params[name].shape) for name, each in unfoldings.items()}
    return by_folder[""] | own, model

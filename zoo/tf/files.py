"""What only TensorFlow can do with files, as a `zoo.backends.protocol.TensorFlowFiles`."""

import itertools
import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras

from zoo.backends.protocol import KerasRun
from zoo.base.arrays import Array, Weights
from zoo.files.paths import scratch
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.importers.keras import shown
from zoo.importers.keras.config import inert, is_legacy
from zoo.tf.checkpoints import read_checkpoint
from zoo.tf.model import build
from zoo.tf.runtime import DATA_FORMAT
from zoo.weights.formats.keras import CONFIG, WEIGHTS

__all__ = ["open_keras", "read_checkpoint", "write_keras"]


def write_keras(path: Path, spec: ModelSpec, weights: Weights) -> None:
    build(BuiltSpec(spec, DATA_FORMAT), weights).save(path)


def open_keras(original: Path | keras.Model, config: dict[str, Any]) -> KerasRun:
    model = _load(original, config) if isinstance(original, Path) else _in_float32(original, config)
    if is_legacy(config):
        _restore_hard_sigmoid(model)
    functional = model._functional if isinstance(model, keras.Sequential) else model
    tensors = {shown.output(place): tensor for place, tensor in enumerate(functional.outputs)}
    for node in itertools.chain.from_iterable(functional._nodes_by_depth.values()):
        if isinstance(node.operation, keras.Layer) and not node.is_input:
            tensors[shown.layer(node.operation.name)] = node.output_tensors[0]
    probe = keras.Model(functional.inputs[0], list(tensors.values()))

    def run(batch: Array) -> dict[str, Any]:
        values = dict(zip(tensors, keras.tree.flatten(probe(batch, training=False)), strict=True))
        logits = {shown.logits(name): x._keras_logits for name, x in values.items() if hasattr(x, "_keras_logits")}
        return values | logits

    return run


def _restore_hard_sigmoid(model: keras.Model) -> None:
    """Keras 3 reads that name in a file of Keras 2 as its own function, which has another slope."""
    for layer in model._flatten_layers():
        if getattr(layer, "activation", None) is keras.activations.hard_sigmoid:
            layer.activation = lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1)


def _in_float32(model: keras.Model, config: dict[str, Any]) -> keras.Model:
    if all(layer.compute_dtype == "float32" for layer in model._flatten_layers()):
        return model
    copy = keras.saving.deserialize_keras_object(inert(config))
    copy.set_weights(model.get_weights())
    return copy


def _load(path: Path, config: dict[str, Any]) -> keras.Model:
    """Keras's own reading of the file, from a copy whose config names no class but the layers'."""
    with scratch() as folder:
        copy = Path(folder, "model.keras" if zipfile.is_zipfile(path) else "model.h5")
        if copy.suffix == ".keras":
            with zipfile.ZipFile(path) as original, zipfile.ZipFile(copy, "w") as archive:
                archive.writestr(CONFIG, json.dumps(inert(config)))
                archive.writestr("metadata.json", "{}")
                with original.open(WEIGHTS) as weights, archive.open(WEIGHTS, "w", force_zip64=True) as member:
                    shutil.copyfileobj(weights, member)
        else:
            shutil.copyfile(path, copy)
            with h5py.File(copy, "r+") as h5:
                h5.attrs["model_config"] = json.dumps(inert(config))
        return keras.saving.load_model(copy, compile=False, safe_mode=True)

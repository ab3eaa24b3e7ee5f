"""What only TensorFlow can do with files, as a `zoo.backends.protocol.TensorFlowFiles`."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from zoo.backends.protocol import KerasOutput
from zoo.base.arrays import Array, Weights
from zoo.files.paths import scratch
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.importers.keras.config import inert
from zoo.tf.checkpoints import read_checkpoint
from zoo.tf.model import build
from zoo.tf.runtime import DATA_FORMAT
from zoo.weights.formats.keras import CONFIG, WEIGHTS

__all__ = ["read_checkpoint", "run_keras", "write_keras"]


def write_keras(path: Path, spec: ModelSpec, weights: Weights) -> None:
    build(BuiltSpec(spec, DATA_FORMAT), weights).save(path)


def run_keras(original: Path | keras.Model, config: dict[str, Any], batch: Array) -> list[KerasOutput]:
    model = _load(original, config) if isinstance(original, Path) else _in_float32(original, config)
    # A Functional model may want its one input inside a list or a dict.
    nesting = model.input if type(model).__name__ == "Functional" else None
    outputs = model(keras.tree.map_structure(lambda _: batch, nesting), training=False)
    return list(map(_with_logits, keras.tree.flatten(outputs)))


def _with_logits(output: Any) -> KerasOutput:
    logits = getattr(output, "_keras_logits", None)
    return np.asarray(output), None if logits is None else np.asarray(logits)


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

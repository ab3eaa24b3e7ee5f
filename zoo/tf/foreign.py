"""The weights of a live Keras model that is not ours."""

import json
from collections.abc import Iterator
from contextlib import suppress

import keras
import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.importers.keras.config import MODELS, LayerJson, is_stock, layers, name
from zoo.importers.keras.foreign import with_model
from zoo.importers.keras.output_padding import TRANSPOSED
from zoo.weights.checkpoint import TENSORFLOW, Checkpoint
from zoo.weights.formats.keras import NAME, roles, snake_case


def read_live(model: keras.Layer) -> Checkpoint:
    origin = f"the Keras model {getattr(model, 'name', '')}".strip()
    if not isinstance(model, keras.Layer) or not model.weights:
        raise ZooError(f"{origin} has no weights. Give a model that has been built.")
    config = None
    with suppress(NotImplementedError, TypeError, ValueError):  # a subclassed model need not describe itself
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
        _state_output_padding(model, config)
    checkpoint = Checkpoint(origin, NAME, dict(_tensors(model, "")), TENSORFLOW, ordered=True)
    return with_model(checkpoint, config, model)


def _state_output_padding(layer: keras.Layer, described: LayerJson) -> None:
    """Keras 3.12 leaves it out of the config."""
    if not is_stock(described):
        return
    if described["class_name"] in TRANSPOSED:
        described["config"]["output_padding"] = layer.output_padding and list(layer.output_padding)
    elif described["class_name"] in MODELS:
        children = {child.name: child for child in layer.layers}
        for inner in layers(described):
            if name(inner) in children:
                _state_output_padding(children[name(inner)], inner)


def _tensors(layer: keras.Layer, scope: str) -> Iterator[tuple[str, Array]]:
    children = layer._flatten_layers(include_self=False, recursive=False)
    if isinstance(layer, keras.Model):
        children = layer.layers
    inherited = {id(variable) for child in children for variable in child.weights}
    # `weights` lists the trainable ones first, and for the stock layers that is also the order that files keep.
    arrays = [np.array(variable.numpy()) for variable in layer.weights if id(variable) not in inherited]
    kind = snake_case(type(layer).__name__)
    for role, array in zip(roles(kind, arrays), arrays, strict=True):
        yield scope + role, array
    for child in children:
        yield from _tensors(child, f"{scope}{child.name}/")

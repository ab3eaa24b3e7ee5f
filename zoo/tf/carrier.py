"""The layer through which a live Keras model carries its ModelSpec; see `zoo.importers.keras_carrier`."""

import keras

from zoo.importers.keras_carrier import NAME, decode, encode
from zoo.spec import Identity, ModelSpec


def layer(dtype: str) -> keras.Layer:
    pipeline = keras.layers.Pipeline([keras.layers.Identity(name="blank", dtype=dtype)], name=NAME)
    pipeline.dtype_policy = dtype
    return pipeline


def write(model: keras.Model, identity: Identity) -> None:
    name = encode(identity, (layer.name for layer in model.layers), model.output_names)
    pipeline = model.get_layer(NAME)
    pipeline.layers[0] = keras.layers.Identity(name=name, dtype=pipeline.layers[0].dtype_policy.name)
    pipeline.layers[0].build(None)


def read(model: object) -> Identity | None:
    names = [layer.name for layer in model.layers] if isinstance(model, keras.Model) else []
    if not isinstance(model, keras.Model) or NAME not in names:
        return None
    return decode(model.get_layer(NAME).layers[0].name, names, getattr(model, "output_names", ()))


def relabel(model: keras.Model, spec: ModelSpec) -> None:
    identity = read(model)
    assert identity is not None
    write(model, Identity(spec, identity.data_format))

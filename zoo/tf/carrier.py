"""The layer through which a live Keras model carries its ModelSpec; see `zoo.importers.keras.carrier`."""

import keras

from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.importers.keras.carrier import NAME, decode, encode


def carrying(x: keras.KerasTensor, dtype: str) -> keras.KerasTensor:
    """Not a Pipeline, whose default of `training=True` Keras 3.12 hands on to every layer after it."""
    entrance = keras.Input(x.shape[1:], name="entrance", dtype=x.dtype)
    holder = keras.Sequential([entrance, keras.layers.Identity(name="blank", dtype=dtype)], name=NAME)
    holder.dtype_policy = dtype
    return holder(x)


def write(model: keras.Model, built: BuiltSpec) -> None:
    model.get_layer(NAME).layers[0].name = encode(built, (layer.name for layer in model.layers), model.output_names)


def read(model: object) -> BuiltSpec | None:
    if not isinstance(model, keras.Model):
        return None
    names = [layer.name for layer in model.layers]
    if NAME not in names:
        return None
    return decode(model.get_layer(NAME).layers[0].name, names, getattr(model, "output_names", ()))


def relabel(model: keras.Model, spec: ModelSpec) -> None:
    built = read(model)
    assert built is not None
    write(model, BuiltSpec(spec, built.data_format))

"""How a Keras model carries its ModelSpec through `save` and `load_model`, with stock layers alone.

Keras stores no attribute of a model, and a layer class of ours would tie every saved file to this package. It does
store names. So the first layer is a pipeline around one Identity, whose name is the compressed spec. It computes
nothing, and `summary()` shows only the pipeline's short name.
"""

import base64
import json
import re
import zlib
from functools import lru_cache

import keras

from zoo import schema
from zoo.backend import Identity
from zoo.errors import ZooError
from zoo.spec import FORMAT_VERSION, ModelSpec, check_version

NAME = "twinzoo-spec"
MAX_BYTES = 2**26


def layer(dtype: str) -> keras.Layer:
    pipeline = keras.layers.Pipeline([keras.layers.Identity(name="blank", dtype=dtype)], name=NAME)
    pipeline.dtype_policy = dtype
    return pipeline


def plain_name(name: str) -> str:
    """A name that TensorFlow takes as a scope."""
    return re.sub(r"^[\W_]+|[^\w.-]", "", name, flags=re.ASCII) or "model"


def write(model: keras.Model, identity: Identity) -> None:
    record = {"version": FORMAT_VERSION, "outline": _outline(model), "identity": schema.unstructure(identity)}
    name = base64.b32encode(zlib.compress(json.dumps(record).encode())).decode().replace("=", "-")
    pipeline = model.get_layer(NAME)
    pipeline.layers[0] = keras.layers.Identity(name=name, dtype=pipeline.layers[0].dtype_policy.name)
    pipeline.layers[0].build(None)


def read(model: object) -> Identity | None:
    if not isinstance(model, keras.Model) or not any(layer.name == NAME for layer in model.layers):
        return None
    outline, identity = decode(model.get_layer(NAME).layers[0].name)
    return identity if outline == _outline(model) else None


def relabel(model: keras.Model, spec: ModelSpec) -> None:
    identity = read(model)
    assert identity is not None
    write(model, Identity(spec, identity.data_format))


@lru_cache(maxsize=8)
def decode(name: str) -> tuple[object, Identity]:
    try:
        record = json.loads(zlib.decompressobj().decompress(base64.b32decode(name.replace("-", "=")), MAX_BYTES))
        check_version(record["version"], "this Keras model")
        return record["outline"], schema.structure(record["identity"], Identity, "this Keras model's ModelSpec")
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise ZooError("this Keras model's ModelSpec is damaged. Save the model again from its source.") from error


def _outline(model: keras.Model) -> list[list[str]]:
    """Tells the model that we built from one that a user has cut or extended, which inherits the carrier."""
    return [sorted(layer.name for layer in model.layers), list(model.output_names)]

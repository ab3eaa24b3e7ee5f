"""How a Keras model carries its ModelSpec through `save` and `load_model`, with stock layers alone.

Keras stores no attribute of a model, and a layer class of ours would tie every saved file to this package. It does
store names. So the first layer is a Sequential around one Identity, whose name is the compressed spec. It computes
nothing, and `summary()` shows only the Sequential's short name.

A model that a user cuts or extends inherits that layer, so the name also holds an outline of the model that we built.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from functools import lru_cache

from zoo.base import limits, schema
from zoo.base.errors import ZooError
from zoo.base.versions import check_version, lowest_version
from zoo.graph.spec import NEWEST_VERSION, BuiltSpec
from zoo.weights.formats.keras import CARRIER

NAME = CARRIER


def encode(built: BuiltSpec, layers: Iterable[str], outputs: Iterable[str]) -> str:
    outline = [sorted(layers), list(outputs)]
    record = {"version": lowest_version(built), "outline": outline, "identity": schema.unstructure(built)}
    packed = zlib.compress(json.dumps(record).encode())
    return base64.b32encode(packed).decode().replace("=", "-")


def decode(name: str, layers: Iterable[str], outputs: Iterable[str]) -> BuiltSpec | None:
    """None if the model no longer has the layers and outputs that it was built with."""
    outline, built = _parse(name)
    return built if outline == [sorted(layers), list(outputs)] else None


@lru_cache(maxsize=8)
def _parse(name: str) -> tuple[object, BuiltSpec]:
    try:
        packed = base64.b32decode(name.replace("-", "="))
        record = json.loads(zlib.decompressobj().decompress(packed, limits.KERAS_SPEC_BYTES))
        check_version(record["version"], "this Keras model", NEWEST_VERSION)
        return record["outline"], schema.structure(record["identity"], BuiltSpec, "this Keras model's ModelSpec")
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise ZooError("this Keras model's ModelSpec is damaged. Save the model again from its source.") from error

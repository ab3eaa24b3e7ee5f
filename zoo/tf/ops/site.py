"""What the lowering of every op is given."""

import zlib
from functools import singledispatch
from typing import Any

import keras
from attrs import frozen

from zoo.base.arrays import DataFormat, channel_axis
from zoo.graph import ops
from zoo.graph.values import ValueType
from zoo.tf.sharing import Holders

Tensor = Any

# For `layers.Permute`, which leaves out the batch.
TO_NHWC = (2, 3, 1)
TO_NCHW = (3, 1, 2)


@frozen
class Site:
    """Where an op stands: its node's name, the type of its first input, and the model's settings."""

    name: str
    x: ValueType
    source: ops.Op | None  # what made that input
    data_format: DataFormat
    dtype: str  # the name of a Keras policy
    model_seed: int
    is_private: bool  # whether the model stays with us
    for_training: bool
    keeps_to_stock: bool  # whether Keras alone must be able to open the model again
    owner: str  # whose weights it uses
    holders: Holders

    def call(self, layer: keras.Layer, x: Tensor) -> Tensor:
        """Apply the layer that has the node's weights."""
        return self.holders.call(self.owner, layer, x)

    def batch_axis(self, axis: int) -> int:
        """Where an axis of the first input's type lies in a batch."""
        return self.x.batch_axis_of(axis, self.data_format)

    def named(self, part: str = "") -> dict[str, str]:
        """A layer's name and dtype. A dash, which no node's name holds, marks a helper layer."""
        return {"name": f"{self.name}-{part}" if part else self.name, "dtype": self.dtype}

    def spatial(self, part: str = "") -> dict[str, str]:
        """The same with the data format, for a layer that works on maps."""
        return self.named(part) | {"data_format": "channels_first" if self.data_format == "NCHW" else "channels_last"}

    @property
    def channels_first(self) -> bool:
        return self.data_format == "NCHW" and self.x.kind == "map"

    @property
    def axis(self) -> int:
        return channel_axis(self.data_format)

    @property
    def compute_dtype(self) -> str:
        return self.dtype.removeprefix("mixed_")

    @property
    def wide_dtype(self) -> str:
        """For what 16 bits cannot hold."""
        return "float64" if self.dtype == "float64" else "float32"

    @property
    def lowest(self) -> float:
        """A finite stand-in for minus infinity."""
        return -65504.0 if self.compute_dtype == "float16" else -3e38

    @property
    def seed(self) -> int:
        # A layer without a seed draws one from Python's global generator.
        return zlib.crc32(f"{self.model_seed} {self.name}".encode()) >> 1

    @property
    def initializer(self) -> keras.Initializer:
        """Our weights replace what this draws. It serves a user's clones of the model."""
        return keras.initializers.Zeros() if self.is_private else keras.initializers.GlorotUniform(self.seed)


@singledispatch
def lower(op: ops.Op, site: Site, *inputs: Tensor) -> Tensor:
    raise NotImplementedError(type(op))


def name_op(site: Site, part: str, result: Tensor) -> Tensor:
    """Name the `keras.ops` call that made `result`, because its automatic name could be a node's."""
    result._keras_history.operation.name = site.named(part)["name"]
    return result


def apply_on_channels(site: Site, layer: keras.Layer, x: Tensor) -> Tensor:
    """Apply a layer that works on the last axis."""
    if not site.channels_first:
        return site.call(layer, x)
    x = keras.layers.Permute(TO_NHWC, **site.named("nhwc"))(x)
    x = site.call(layer, x)
    return keras.layers.Permute(TO_NCHW, **site.named("nchw"))(x)

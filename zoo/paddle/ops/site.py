"""What the lowering of every op is given."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import paddle
from attrs import frozen
from paddle import nn

from zoo.base.arrays import DataFormat
from zoo.graph import ops
from zoo.graph.values import ValueType
from zoo.paddle.layers import OpLayer


@frozen
class Site:
    """Where an op stands: the type of its first input, and the model's layout."""

    x: ValueType
    data_format: DataFormat
    for_program: bool = False  # whether `paddle.inference` will run it
    for_cpu_training: bool = False  # whether our own loop will, on a CPU

    @property
    def channels_first(self) -> bool:
        return self.data_format == "NCHW" and self.x.kind == "map"


@singledispatch
def lower(op: ops.Op, site: Site) -> nn.Layer:
    raise NotImplementedError(type(op))


def lowers(op_class: type[ops.Op]) -> Callable[[type[OpLayer]], type[OpLayer]]:
    """Make a class the layer of an op for which Paddle has no stock one, or none that every engine runs correctly."""

    def register(layer_class: type[OpLayer]) -> type[OpLayer]:
        lower.register(op_class, lambda op, site: layer_class(op, site.data_format, site.x))
        return layer_class

    return register


def zero_parameters(bias: bool) -> dict[str, Any]:
    """Our weights replace the initial ones, and Paddle's default would draw from its global generator."""
    return {
        "weight_attr": paddle.ParamAttr(initializer=nn.initializer.Constant()),
        "bias_attr": None if bias else False,
    }

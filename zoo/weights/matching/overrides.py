"""The user's overrides for matching."""

from typing import Literal

from attrs import field, frozen

from zoo.weights.checkpoint import Layout

LayerType = Literal["conv", "depthwise", "dense", "fc", "batch_norm", "bn"]


@frozen
class Overrides:
    """Keys are the source's names. A value of None leaves the tensor or layer out."""

    # A tensor's name, or the last part of it, to a role (weight, bias, running_mean, ...) or a tensor of the model.
    param_name_map: dict[str, str | None] = field(factory=dict)
    layer_name_map: dict[str, str | None] = field(factory=dict)
    layer_type_map: dict[str, LayerType] = field(factory=dict)
    order: tuple[str, ...] = ()  # the layers as they were made; a scope stands for its conv and batch norm
    layout: Layout = field(factory=Layout)


NO_OVERRIDES = Overrides()

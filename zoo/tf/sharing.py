"""One set of variables for all the nodes that share their weights."""

from typing import Any

import keras


class Holders:
    """For each owner of weights, the first layer that was built with them."""

    def __init__(self) -> None:
        self._layers: dict[str, keras.Layer] = {}
        self._ranks: dict[str, int] = {}

    def call(self, owner: str, layer: keras.Layer, x: keras.KerasTensor) -> keras.KerasTensor:
        """Apply `layer`, with the variables of the owner's first layer.

        Where the two are alike, the first is called again, which is the only sharing that a .keras file records.
        """
        holder = self._layers.setdefault(owner, layer)
        rank = self._ranks.setdefault(owner, x.ndim)
        if holder is layer:
            return layer(x)
        if rank == x.ndim and _settings(holder) == _settings(layer):
            return keras.layers.Identity(name=layer.name, dtype=layer.dtype_policy.name)(holder(x))
        variables = iter(holder.weights)
        layer.add_weight = lambda *args, **kwargs: next(variables)
        layer.build(x.shape)
        del layer.add_weight
        return layer(x)


def _settings(layer: keras.Layer) -> dict[str, Any]:
    config = {key: value for key, value in layer.get_config().items() if not key.endswith("initializer")}
    return config | {"name": type(layer)}

"""A whole Keras model, from a file or live, as a `zoo.weights.foreign.ForeignModel`."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from zoo.backends import lookup as backends
from zoo.backends.protocol import Model
from zoo.base.arrays import Array, DataFormat, relayout
from zoo.base.errors import reason
from zoo.files import untrusted
from zoo.graph.graph import Graph
from zoo.graph.spec import Default
from zoo.importers.keras.config import LayerJson, carried, output_places
from zoo.importers.keras.model import has_free_size, import_model, is_channels_last
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import AS_IT_IS, FLOAT32_TOLERANCE, CannotRun, Lifted, Lifting


def with_model(checkpoint: Checkpoint, config: LayerJson | None, original: Path | Model) -> Checkpoint:
    """The checkpoint with the model that its config describes: the spec of one of ours, or else a foreign model."""
    if config is None:
        return checkpoint
    with untrusted.reading(checkpoint.origin, "a Keras model"):
        built = carried(config)
    if built is None:
        return evolve(checkpoint, foreign=KerasModel(checkpoint, config, original))
    return evolve(checkpoint, spec=built.spec, layout=evolve(checkpoint.layout, flatten="CHW"))


@frozen(eq=False)
class KerasModel:
    checkpoint: Checkpoint
    config: LayerJson
    original: Path | Model

    @cached_property
    def _lifted(self) -> Lifted:
        spec, weights, rows = import_model(self.checkpoint, self.config)
        size: tuple[Default, ...] = ("input_size",) if has_free_size(self.config) else ()
        return Lifted(spec, weights, rows, KerasOriginal(self, spec.graph), defaults=(*size, "preprocessing"))

    def has_value(self, name: str) -> bool:
        return False

    def lift(self, how: Lifting = AS_IT_IS) -> Lifted:
        return self._lifted


@frozen(eq=False)
class KerasOriginal:
    model: KerasModel
    graph: Graph
    tolerance: float = FLOAT32_TOLERANCE

    @cached_property
    def layers(self) -> Collection[str]:
        try:
            return list(self._values(np.zeros((1, *self.graph.input_shape), np.float32)))
        except CannotRun:
            return self.graph.outputs

    def run(self, batch: Array, layers: Sequence[str]) -> list[Array]:
        values = self._values(batch)
        return [values[name] for name in layers]

    def _values(self, batch: Array) -> dict[str, Array]:
        if "tf" not in backends.installed():
            raise CannotRun("TensorFlow is not installed")
        files = backends.tensorflow_files("running a Keras model")
        config = self.model.config
        data_format: DataFormat = "NHWC" if is_channels_last(config) else "NCHW"
        try:
            outputs = files.run_keras(self.model.original, config, relayout(batch, "NCHW", data_format))
        except Exception as error:  # Keras 3 cannot load some files of Keras 2
            raise CannotRun(f"this Keras cannot run it: {reason(error)}") from error
        values = {}
        for index, place in enumerate(output_places(config, len(outputs))):
            values[self.graph.outputs[index]], logits = outputs[place]
            if logits is not None and self.graph.link_function(index):
                values[self.graph.logits(index)] = logits
        return {
            name: relayout(value, data_format, "NCHW") if value.ndim == 4 else value for name, value in values.items()
        }

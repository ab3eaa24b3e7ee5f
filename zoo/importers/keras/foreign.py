"""A whole Keras model, from a file or live, as a `zoo.weights.foreign.ForeignModel`."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from zoo.backends import lookup as backends
from zoo.backends.protocol import KerasRun, Model
from zoo.base.arrays import Array
from zoo.base.errors import reason
from zoo.files import untrusted
from zoo.graph.spec import Default
from zoo.importers.keras import output_padding
from zoo.importers.keras.config import LayerJson, carried
from zoo.importers.keras.model import Imported, import_model, layer_paths
from zoo.importers.tracing.original import TracedOriginal
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import AS_IT_IS, FLOAT32_TOLERANCE, CannotRun, Lifted, Lifting


def with_model(checkpoint: Checkpoint, config: LayerJson | None, original: Path | Model) -> Checkpoint:
    """The checkpoint with the model that its config describes: the spec of one of ours, or else a foreign model."""
    if config is None:
        return checkpoint
    with untrusted.reading(checkpoint.origin, "a Keras model"):
        built = carried(config)
        output_padding.restore(config)
    if built is None:
        return evolve(checkpoint, foreign=KerasModel(checkpoint, config, original))
    return evolve(checkpoint, spec=built.spec, layout=evolve(checkpoint.layout, flatten="CHW"))


@frozen(eq=False)
class KerasModel:
    checkpoint: Checkpoint
    config: LayerJson
    original: Path | Model
    _lifted: dict[Lifting, Lifted] = field(factory=dict, init=False)

    def has_value(self, name: str) -> bool:
        with untrusted.reading(self.checkpoint.origin, "a Keras model"):
            return name in layer_paths(self.config)

    def lift(self, how: Lifting = AS_IT_IS) -> Lifted:
        if how not in self._lifted:
            imported = import_model(self.checkpoint, self.config, how)
            size: tuple[Default, ...] = ("input_size",) if imported.picture.is_size_free and not how.input_size else ()
            weights, rows = imported.traced.weights, imported.traced.rows
            original = KerasOriginal(self, imported)
            self._lifted[how] = Lifted(imported.spec, weights, rows, original, defaults=(*size, "preprocessing"))
        return self._lifted[how]


@frozen(eq=False)
class KerasOriginal:
    """A TracedOriginal, less the layers that Keras turns out not to show."""

    model: KerasModel
    imported: Imported
    tolerance: float = FLOAT32_TOLERANCE

    @cached_property
    def layers(self) -> Collection[str]:
        graph = self.imported.spec.graph
        blank = self.imported.picture.arrange(np.zeros((1, *graph.input_shape), np.float32))
        try:
            shown = self._values(np.asarray(blank))
        except CannotRun:
            return graph.outputs
        return {*graph.outputs, *(layer for layer, (name, _) in self.imported.traced.sources.items() if name in shown)}

    def run(self, batch: Array, layers: Sequence[str]) -> list[Array]:
        traced = TracedOriginal(self.imported.picture, self.imported.traced.sources, self._run_source, self.tolerance)
        return traced.run(batch, layers)

    def _run_source(self, batch: Array, names: Sequence[str]) -> list[Array]:
        values = self._values(batch)
        if hidden := [name for name in names if name not in values]:
            raise CannotRun(f"Keras does not show its {hidden[0]}")
        return [np.asarray(values[name]) for name in names]

    @cached_property
    def _run_keras(self) -> KerasRun:
        return backends.tensorflow_files("running a Keras model").open_keras(self.model.original, self.model.config)

    def _values(self, batch: Array) -> Mapping[str, Any]:
        if "tf" not in backends.installed():
            raise CannotRun("TensorFlow is not installed")
        try:
            return self._run_keras(batch)
        except Exception as error:  # Keras 3 cannot load some files of Keras 2
            raise CannotRun(f"this Keras cannot run it: {reason(error)}") from error

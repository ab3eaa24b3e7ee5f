"""A whole Keras model, from a file or live, as a `zoo.weights.foreign.ForeignModel`."""

from functools import cached_property
from pathlib import Path

from attrs import evolve, frozen

from zoo.backends import lookup as backends
from zoo.backends.protocol import Model
from zoo.base.arrays import Array, DataFormat
from zoo.base.errors import reason
from zoo.files import untrusted
from zoo.importers.keras.config import LayerJson, carried, output_places
from zoo.importers.keras.model import import_model, is_channels_last
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import CannotRun, Lifted, OriginalOutput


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

    @property
    def data_format(self) -> DataFormat:
        return "NHWC" if is_channels_last(self.config) else "NCHW"

    @cached_property
    def _lifted(self) -> Lifted:
        return import_model(self.checkpoint, self.config)

    def lift(self) -> Lifted:
        return self._lifted

    def run(self, batch: Array) -> list[OriginalOutput]:
        if "tf" not in backends.installed():
            raise CannotRun("TensorFlow is not installed")
        files = backends.tensorflow_files("running a Keras model")
        try:
            outputs = files.run_keras(self.original, self.config, batch)
        except Exception as error:  # Keras 3 cannot load some files of Keras 2
            raise CannotRun(f"this Keras cannot run it: {reason(error)}") from error
        return [outputs[place] for place in output_places(self.config, len(outputs))]

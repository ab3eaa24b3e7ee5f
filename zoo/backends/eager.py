"""Running a model layer by layer, as a user's built model runs. Every parity check takes its numbers from here."""

from zoo.backends import lookup as backends
from zoo.backends.protocol import Runner
from zoo.base.arrays import Array, DataFormat, Weights, relayout
from zoo.graph.spec import BuiltSpec


def eager_runner(backend_name: str, built: BuiltSpec, weights: Weights, data_format: DataFormat) -> Runner:
    """It takes a batch and gives maps in `data_format`, whichever layout the model is built in."""
    backend = backends.load(backend_name)
    model = backend.build(built, weights)

    def run(batch: Array) -> list[Array]:
        outputs = backend.run(model, relayout(batch, data_format, built.data_format))
        return built.spec.graph.relayout_outputs(outputs, built.data_format, data_format)

    return run

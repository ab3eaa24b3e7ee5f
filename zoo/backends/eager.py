"""Running a model layer by layer, as a user's built model runs. Every parity check takes its numbers from here."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from zoo.backends import lookup as backends
from zoo.backends.protocol import Runner
from zoo.base.arrays import Array, DataFormat, Weights, relayout
from zoo.graph.spec import BuiltSpec

_checking = threading.RLock()  # TF32 is a setting of the process, so checks in two threads would restore it wrongly


@contextmanager
def without_tf32(packages: Iterable[str]) -> Iterator[None]:
    """Make the frameworks among these packages of ours compute true float32, and then restore the user's setting.

    On recent NVIDIA cards, both round what convs read to TF32, whose 10 bits of mantissa are too few for parity.
    """
    with _checking, ExitStack() as settings:
        for name in set(packages) & set(backends.FRAMEWORKS):
            runtime = backends.import_optional(f"zoo.{name}.runtime", name, "a parity check")
            settings.enter_context(runtime.without_tf32())
        yield


def eager_runner(backend_name: str, built: BuiltSpec, weights: Weights, data_format: DataFormat) -> Runner:
    """It takes a batch and gives maps in `data_format`, whichever layout the model is built in."""
    backend = backends.load(backend_name)
    model = backend.build(built, weights)

    def run(batch: Array) -> list[Array]:
        with without_tf32([backend_name]):
            outputs = backend.run(model, relayout(batch, data_format, built.data_format))
        return built.spec.graph.relayout_outputs(outputs, built.data_format, data_format)

    return run

"""The formats that can be written, told from the target's extension."""

from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from zoo.backends import lookup as backends
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError
from zoo.graph.spec import ModelSpec
from zoo.weights.formats import darknet, npz, paddle_v2, pickled, safetensors
from zoo.weights.matching.grouping import Layer


@frozen
class Target:
    """A format is written from a model, or else from bare layers."""

    format: str
    from_model: Callable[[Path, ModelSpec, Weights], None] | None = None
    from_layers: Callable[[Path, list[Layer]], None] | None = None
    holds_model: bool = False  # and so its preprocessing and labels
    holds_dtype: bool = False


def _write_keras(path: Path, spec: ModelSpec, weights: Weights) -> None:
    backends.tensorflow_files("writing a .keras file").write_keras(path, spec, weights)


_GZIP_TAR = Target(paddle_v2.FORMAT, from_layers=lambda path, layers: paddle_v2.write(path, layers, compress=True))
TARGETS = {
    ".safetensors": Target("twinzoo", safetensors.write, holds_model=True, holds_dtype=True),
    ".keras": Target("Keras", _write_keras, holds_model=True),
    ".weights": Target(darknet.FORMAT, lambda path, spec, weights: darknet.write(path, spec.graph, weights)),
    ".pdparams": Target(pickled.PADDLE_FORMAT, from_layers=pickled.write_pdparams),
    ".npz": Target("npz", from_layers=npz.write),
    ".tar": Target(paddle_v2.FORMAT, from_layers=paddle_v2.write),
    ".tar.gz": _GZIP_TAR,
    ".tgz": _GZIP_TAR,
}


def for_path(path: Path) -> Target:
    for extension, target in TARGETS.items():
        if path.name.lower().endswith(extension):
            return target
    raise ZooError(f"cannot tell which format to write from the name {path}. End it in one of: {' '.join(TARGETS)}.")

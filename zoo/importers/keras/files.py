"""Keras's two kinds of file, as file formats. Either may hold a whole model."""

from pathlib import Path

from zoo.backends import lookup as backends
from zoo.base.arrays import Weights
from zoo.graph.spec import ModelSpec
from zoo.importers.keras.foreign import with_model
from zoo.weights.formats import keras
from zoo.weights.formats.file_format import FileFormat, ModelWriter


def _write_archive(path: Path, spec: ModelSpec, weights: Weights) -> None:
    backends.tensorflow_files("writing a .keras file").write_keras(path, spec, weights)


ARCHIVE_FORMAT = FileFormat(
    keras.NAME,
    "a .keras file",
    (".keras",),
    sniff=lambda probe: keras.CONFIG in probe.zip_members,
    read=lambda path: with_model(*keras.read_archive(path), original=path),
    writer=ModelWriter((".keras",), _write_archive, holds_model=True),
)
HDF5_FORMAT = FileFormat(
    keras.NAME,
    "a Keras HDF5 file",
    (".h5", ".hdf5"),
    sniff=lambda probe: probe.start.startswith(keras.HDF5_MAGIC),
    read=lambda path: with_model(*keras.read_h5(path), original=path),
)

"""The list of file formats, and picking one to read a path or to write it."""

import os
from pathlib import Path

from attrs import evolve

from zoo.base.errors import ZooError
from zoo.files import untrusted
from zoo.files.paths import existing_file
from zoo.importers import tf_checkpoint
from zoo.importers.keras import files as keras_files
from zoo.importers.onnx import files as onnx_files
from zoo.importers.paddle import files as paddle_files
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats import darknet, matconvnet, npz, paddle_v2, pickled, safetensors, torch
from zoo.weights.formats.file_format import FileFormat, LayerWriter, ModelWriter, Probe

# The first whose sniff agrees reads a file, so those with the weakest signs come last.
FORMATS = [
    tf_checkpoint.FORMAT,
    paddle_files.FORMAT,
    safetensors.FORMAT,
    torch.FORMAT,
    keras_files.ARCHIVE_FORMAT,
    keras_files.HDF5_FORMAT,
    onnx_files.FORMAT,
    npz.FORMAT,
    matconvnet.FORMAT,
    paddle_v2.FORMAT,
    pickled.FORMAT,
    darknet.FORMAT,
]


def extensions() -> list[str]:
    return [extension for file_format in FORMATS for extension in file_format.extensions]


def read_file(path: Path) -> Checkpoint:
    file_format = _recognise(Probe(path))
    with untrusted.reading(path, file_format.description):
        checkpoint = file_format.read(path)
    if not (checkpoint.tensors or checkpoint.spec or checkpoint.foreign):
        raise ZooError(f"{path} holds no weights. Check the path.")
    return evolve(checkpoint, path=path)


def _recognise(probe: Probe) -> FileFormat:
    path = probe.path
    for file_format in FORMATS:
        if file_format.sniff(probe):
            return file_format
    if os.path.isdir(path):
        inside = sorted(file for file in path.glob("*") if file.suffix.lower() in extensions())
        example = f", such as {inside[0]}" if inside else ""
        raise ZooError(
            f"{path} is a folder, and no TensorFlow checkpoint, SavedModel or Paddle program. Name a file of "
            f"weights{example}."
        )
    if not os.path.exists(path.parent) and len(path.parts) == 2 and path.suffix.lower() not in extensions():
        raise ZooError(f"cannot read {path}: there is no such file. For a repository of the hub, write hf:{path}.")
    existing_file(path)
    if not probe.start:
        raise ZooError(f"{path} is empty. Save or fetch it again.")
    if probe.is_lfs_pointer:
        raise ZooError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    for file_format in FORMATS:
        if path.suffix.lower() in file_format.extensions:
            return file_format
    raise ZooError(f"{path} is in no format that we read. They are: {' '.join(extensions())}.")


def find_writer(path: Path) -> tuple[str, ModelWriter | LayerWriter]:
    """The name and the writer of the format that the path's extension asks for."""
    writers = [(file_format.name, file_format.writer) for file_format in FORMATS if file_format.writer]
    for name, writer in writers:
        if path.name.lower().endswith(writer.extensions):
            return name, writer
    known = " ".join(extension for _, writer in writers for extension in writer.extensions)
    raise ZooError(
        f"cannot tell which format to write from the name {path}. End it in one of: {known}; or in / for a folder."
    )

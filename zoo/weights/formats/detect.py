"""Telling a file's format from its content, and then from its extension; and reading it."""

import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from zoo.base.errors import ZooError, abridge
from zoo.files import matlab, untrusted
from zoo.files.paths import existing_file
from zoo.files.text import read_text
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats import darknet, keras, matconvnet, npz, paddle_v2, pickled, safetensors, torch


@frozen
class _Reader:
    kind: str
    read: Callable[[Path], Checkpoint]


_SAFETENSORS = _Reader("a safetensors file", safetensors.read)
_TORCH_ZIP = _Reader("a PyTorch file", torch.read_zip)
_TORCH_LEGACY = _Reader("a PyTorch file", torch.read_legacy)
_KERAS = _Reader("a .keras file", keras.read_archive)
_HDF5 = _Reader("a Keras HDF5 file", keras.read_h5)
_PICKLE = _Reader("a pickle of arrays", pickled.read)
_TAR = _Reader("a Paddle v2 parameter tar", paddle_v2.read)
_DARKNET = _Reader("a Darknet file", darknet.read)
_MAT = _Reader("a MatConvNet file", matconvnet.read)
_NPZ = _Reader("an npz file", npz.read)
_BY_EXTENSION = {
    ".safetensors": _SAFETENSORS, ".pth": _TORCH_ZIP, ".pt": _TORCH_ZIP, ".th": _TORCH_ZIP, ".bin": _TORCH_ZIP,
    ".keras": _KERAS, ".h5": _HDF5, ".hdf5": _HDF5, ".pdparams": _PICKLE, ".pkl": _PICKLE, ".pickle": _PICKLE,
    ".tar": _TAR, ".gz": _TAR, ".tgz": _TAR, ".weights": _DARKNET, ".npz": _NPZ, ".mat": _MAT,
}  # fmt: skip
EXTENSIONS = (*_BY_EXTENSION, ".ckpt", ".index", ".meta")


def read(path: Path) -> Checkpoint:
    """Any format that needs no framework."""
    if os.path.isdir(path):
        raise ZooError(f"{path} is a folder, and holds no TensorFlow checkpoint or SavedModel. Name a file of weights.")
    with existing_file(path).open("rb") as file:
        start = file.read(512)
    if not start:
        raise ZooError(f"{path} is empty. Save or fetch it again.")
    if start.startswith(b"version https://git-lfs"):
        raise ZooError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    with untrusted.reading(path, "a zip archive"):
        reader = _by_content(path, start) or _BY_EXTENSION.get(path.suffix.lower())
    if reader is None:
        raise ZooError(f"{path} is in no format that we read. They are: {' '.join(EXTENSIONS)}.")
    with untrusted.reading(path, reader.kind):
        checkpoint = reader.read(path)
    # Many tensors of a pickle can be views of the same few bytes.
    untrusted.check_expansion(path, sum(array.nbytes for array in checkpoint.tensors.values()))
    if not checkpoint.tensors and checkpoint.spec is None:
        raise ZooError(f"{path} holds no weights. Check the path.")
    return checkpoint


def _by_content(path: Path, start: bytes) -> _Reader | None:
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if any(name.endswith("/data.pkl") for name in names):
            return _TORCH_ZIP
        return _KERAS if keras.CONFIG in names else _NPZ if all(name.endswith(".npy") for name in names) else None
    if start.startswith(matlab.MAGIC):
        return _MAT
    if start.startswith(keras.HDF5_MAGIC):
        return _HDF5
    if start[5:9] == b"\0\0\0{":
        return _SAFETENSORS
    if start.startswith(paddle_v2.GZIP_MAGIC) or start[257:262] == b"ustar":
        return _TAR
    if start[:1] == b"\x80" or re.match(rb"\([dl]p\d|[\]}]q", start):
        return _TORCH_LEGACY if torch.LEGACY_MAGIC in start[:32] else _PICKLE
    return _DARKNET if darknet.has_header(start) and any(start[:12]) else None


def tensorflow_prefix(path: Path) -> Path | None:
    """The prefix of the TensorFlow checkpoint that `path` stands for: itself, a file of it, or its folder."""
    if path.name in ("checkpoint", "saved_model.pb") and os.path.isfile(path):
        path = path.parent
    if os.path.isdir(path):
        if os.path.isfile(path / "variables/variables.index"):
            return path / "variables/variables"
        indexes = sorted(path.glob("*.index"))
        if len(indexes) > 1 and os.path.isfile(path / "checkpoint"):
            # It may give a path on the machine that trained, so only the name counts.
            latest = re.search(r'^model_checkpoint_path: "(?:.*[/\\])?(.*)"', read_text(path / "checkpoint"), re.M)
            indexes = [index for index in indexes if latest and index.stem == latest[1]] or indexes
        if len(indexes) > 1:
            raise ZooError(f"{path} holds several checkpoints ({abridge(index.stem for index in indexes)}). Name one.")
        return indexes[0].with_suffix("") if indexes else None
    if not (part := re.fullmatch(r"(.+)\.(index|meta|data-\d+-of-\d+)", str(path))) and os.path.exists(path):
        return None
    prefix = part[1] if part else str(path)
    if part and os.path.exists(path) and not os.path.isfile(f"{prefix}.index"):
        raise ZooError(f"{path} is part of a TensorFlow checkpoint, and {prefix}.index is missing. Put it beside it.")
    return Path(prefix) if os.path.isfile(f"{prefix}.index") else None

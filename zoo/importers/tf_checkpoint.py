"""TensorFlow checkpoints and SavedModels as a file format. Finding one needs no framework, but reading it does."""

import os
import re
from pathlib import Path, PureWindowsPath

from zoo.backends import lookup as backends
from zoo.base.errors import ZooError, abridge
from zoo.files.text import read_text
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats.file_format import FileFormat

_PART = re.compile(r"(.+)\.(index|meta|data-\d+-of-\d+)")
_LATEST = re.compile(r'^model_checkpoint_path: "(.*)"', re.M)


def find_prefix(path: Path) -> Path | None:
    """The prefix of the checkpoint that `path` stands for: itself, one of its files, or its folder."""
    if path.name in ("checkpoint", "saved_model.pb") and os.path.isfile(path):
        return _prefix_in(path.parent)
    if os.path.isdir(path):
        return _prefix_in(path)
    part = _PART.fullmatch(str(path))
    if not part and os.path.exists(path):
        return None
    prefix = part[1] if part else str(path)
    if os.path.isfile(f"{prefix}.index"):
        return Path(prefix)
    if os.path.exists(path):
        raise ZooError(f"{path} is part of a TensorFlow checkpoint, and {prefix}.index is missing. Put it beside it.")
    return None


def _prefix_in(folder: Path) -> Path | None:
    if os.path.isfile(folder / "variables/variables.index"):
        return folder / "variables/variables"
    indexes = sorted(folder.glob("*.index"))
    if len(indexes) > 1 and os.path.isfile(folder / "checkpoint"):
        latest = _LATEST.search(read_text(folder / "checkpoint"))
        # It may give a path on the machine that trained, of any system, so only the name counts.
        name = PureWindowsPath(latest[1]).name if latest else None
        indexes = [index for index in indexes if index.stem == name] or indexes
    if len(indexes) > 1:
        raise ZooError(f"{folder} holds several checkpoints ({abridge(index.stem for index in indexes)}). Name one.")
    return indexes[0].with_suffix("") if indexes else None


def _read(path: Path) -> Checkpoint:
    prefix = find_prefix(path)
    if prefix is None:
        raise ValueError("no .index file lies beside it")
    return backends.tensorflow_files(f"reading {path}, a TensorFlow checkpoint,").read_checkpoint(prefix)


FORMAT = FileFormat(
    "TensorFlow checkpoint",
    "a TensorFlow checkpoint",
    (".ckpt", ".index", ".meta"),
    sniff=lambda probe: find_prefix(probe.path) is not None,
    read=_read,
)

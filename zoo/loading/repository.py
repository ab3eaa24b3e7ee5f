"""The files of a repository of the hub, or of a folder laid out like one, and the weights among them."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from zoo.base import limits
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError, abridge
from zoo.base.schema import structure
from zoo.files.text import read_text
from zoo.files.untrusted import reading
from zoo.loading import formats
from zoo.weights import download
from zoo.weights.checkpoint import Checkpoint

INDEX_SUFFIX = ".index.json"  # of the file that lists the shards of a checkpoint
MODEL_FILE = "model.safetensors"
WEIGHT_FILES = (
    MODEL_FILE,
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_PLAIN_NAME = re.compile(r"\w[\w .-]*")


@frozen
class Repository:
    origin: str  # names it in messages
    fetch: Callable[[str], Path]  # gives a file by name, or raises download.Absent
    weight_files: tuple[str, ...] = WEIGHT_FILES  # the first that it has is read

    def read_json(self, path: Path) -> Any:
        with reading(f"the {path.name} of {self.origin}", "JSON"):
            return json.loads(read_text(path, limits.TIMM_CONFIG_BYTES))

    def read_weights(self) -> Checkpoint:
        errors = []
        for name in self.weight_files:  # offline, a file that the repository lacks looks like one that is not cached
            try:
                path = self.fetch(name)
            except ZooError as error:
                errors.append(error)
            else:
                checkpoint = self._read_shards(path) if name.endswith(INDEX_SUFFIX) else formats.read_file(path)
                return evolve(checkpoint, origin=self.origin)
        raise next((error for error in errors if not isinstance(error, download.Absent)), errors[0])

    def _read_shards(self, index_file: Path) -> Checkpoint:
        where = f"the {index_file.name} of {self.origin}"
        index = structure(self.read_json(index_file), dict[str, Any], where)
        shard_of = structure(index.get("weight_map"), dict[str, str], f"{where}: weight_map")
        if not shard_of:
            raise ZooError(f"{where} lists no tensors. Save the model again.")
        tensors: Weights = {}
        for name in dict.fromkeys(shard_of.values()):
            if not _PLAIN_NAME.fullmatch(name):
                raise ZooError(f"{where} lists {name!r:.80}, which is no file beside it. Save the model again.")
            shard = formats.read_file(self.fetch(name))
            listed = {tensor for tensor, holder in shard_of.items() if holder == name}
            if differing := sorted(listed ^ shard.tensors.keys()):
                raise ZooError(
                    f"{name} and {where} disagree on {abridge(differing, 3)}. Take all the files from one saved model."
                )
            tensors |= shard.tensors
        return evolve(shard, tensors={name: tensors[name] for name in shard_of}, ordered=False, path=index_file)


def in_folder(folder: Path) -> Repository:
    def fetch(name: str) -> Path:
        if not os.path.isfile(folder / name):
            raise download.Absent(f"{folder} has no {name}. Check the path, and that all the files were copied.")
        return folder / name

    return Repository(str(folder), fetch)


def on_hub(address: str) -> Repository:
    failures: list[ZooError] = []

    def fetch(name: str) -> Path:
        """The client retries for long, so after one failure only the cache is asked."""
        try:
            return download.fetch(download.file_address(address, name), cached_only=bool(failures))
        except download.Absent:
            raise
        except ZooError as error:
            failures.append(error)
            raise failures[0] from None

    return Repository(address, fetch)

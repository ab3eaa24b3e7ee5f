"""Keras files, read without Keras: `.keras`, `.weights.h5`, and the older `.h5` of a model or of its weights.

Tensors are named `layer/role`, with the names of any nested models before that, in each layer's own order.
"""

import io
import json
import re
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from attrs import evolve

from zoo.base import limits
from zoo.base.arrays import Array, Weights, number_type
from zoo.files import untrusted
from zoo.weights.checkpoint import TENSORFLOW, Checkpoint
from zoo.weights.matching.order import counted, natural_key

NAME = "Keras"
HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
CONFIG, WEIGHTS = "config.json", "model.weights.h5"
CARRIER = "twinzoo-spec"  # the layer that marks a model of ours, which flattens in CHW order
_CONTAINERS = ("layers", "_layer_checkpoint_dependencies")  # the second is Keras 2's

Config = dict[str, Any]  # the JSON that describes a whole model


def read_archive(path: Path) -> tuple[Checkpoint, Config | None]:
    with untrusted.open_zip(path) as archive:
        config = json.loads(untrusted.read_member(archive, CONFIG))
        data = untrusted.read_member(archive, WEIGHTS)
    return _read(io.BytesIO(data), len(data), path, config)


def read_h5(path: Path) -> tuple[Checkpoint, Config | None]:
    with path.open("rb") as file:
        return _read(file, path.stat().st_size, path, None)


def _read(file: IO[bytes], size: int, path: Path, config: Any) -> tuple[Checkpoint, Config | None]:
    import h5py

    _check_length(file.read(64), size)
    with h5py.File(file) as h5:
        arrays = _arrays(h5, size)
        if "model_config" in h5.attrs:
            config = json.loads(h5.attrs["model_config"])
        root = h5.get("model_weights", h5)
        legacy = "layer_names" in root.attrs or "layer_names0" in root.attrs
        groups = {} if legacy else _groups(arrays)
        found = list(_legacy(root, config) if legacy else _current(h5, groups, arrays, config))
        ordered = legacy or bool(config and "layers" in config["config"]) or _is_counted(groups, arrays)
        ours = "layers/sequential/vars" in h5 and h5["layers/sequential/vars"].attrs.get("name") == CARRIER
    tensors = {name: arrays.pop(key) for name, key in found}
    if len(tensors) < len(found):
        raise ValueError("two of its tensors have one name")
    left_out = {key: "optimizer state" if "optimizer" in key else "not a layer's weight" for key in arrays}
    if config is not None and not isinstance(config, dict):
        raise ValueError("its model config is not a mapping")
    layout = evolve(TENSORFLOW, flatten="CHW") if ours and config is None else TENSORFLOW
    return Checkpoint(str(path), NAME, tensors, layout, ordered, left_out=left_out), config


def _check_length(superblock: bytes, size: int) -> None:
    """HDF5 records where the file ends, but does not mind more."""
    (end,) = struct.unpack_from("<Q", superblock, {0: 40, 1: 44}.get(superblock[8], 28))
    if end != size:
        raise ValueError(f"it declares {end} bytes, and has {size}")


def _arrays(h5: Any, size: int) -> Weights:
    """Every data set by its path. HDF5 can point into other files, and can declare more than it stores."""
    import h5py

    arrays, groups, seen, room = {}, [h5], set(), limits.expansion(size)
    while groups:
        group = groups.pop()
        for key in group:
            if not isinstance(group.get(key, getlink=True), h5py.HardLink) or (item := group[key]).id in seen:
                raise ValueError(f"{key} is a link")
            seen.add(item.id)
            if isinstance(item, h5py.Group):
                groups.append(item)
            elif item.dtype.kind in "biuf" or item.attrs.get("dtype") == "bfloat16":
                room -= item.nbytes
                if item.external or item.is_virtual or room < 0 or (not item.compression and item.nbytes > size):
                    raise ValueError(f"{item.name} declares data that the file does not hold")
                array = np.asarray(item[()])
                arrays[item.name] = array.view(number_type("bfloat16")) if array.dtype.kind == "V" else array
    return arrays


def _names(group: Any, attribute: str) -> list[str]:
    """A list that may have been split, because an attribute holds only 64 KB."""
    parts = sorted((key for key in group.attrs if re.fullmatch(rf"{attribute}\d*", key)), key=natural_key)
    return [name.decode() if isinstance(name, bytes) else str(name) for key in parts for name in group.attrs[key]]


def _legacy(root: Any, config: Any) -> Iterator[tuple[str, str]]:
    entries = config["config"]["layers"] if config and "layers" in config["config"] else ()
    models = {entry["config"]["name"] for entry in entries if "layers" in entry["config"]}
    for layer in _names(root, "layer_names"):
        keys = _names(root[layer], "weight_names")
        scopes = {key.rpartition("/")[0] for key in keys}
        nested = layer in models or len(scopes) > 1
        for key in keys:
            name = key.removeprefix(f"{layer}/") if nested else key.rpartition("/")[2]
            yield f"{layer}/{name.removesuffix(':0')}", root[layer][key].name


def _groups(arrays: Weights) -> dict[str, list[str]]:
    """Keras 3 files a layer under its class and a count, or its attribute, and its variables under their places."""
    groups: dict[str, list[str]] = {}
    for key in sorted(arrays, key=natural_key):
        group, found, _ = key.replace("\\", "/").rpartition("/vars/")
        parts = [part for part in group.split("/") if part and part not in _CONTAINERS]
        if (
            found
            and parts
            and not any(part.lstrip("_").startswith(("optimizer", "metric", "seed_gen")) for part in parts)
        ):
            groups.setdefault("/".join(parts), []).append(key)
    return groups


def _is_counted(groups: dict[str, list[str]], arrays: Weights) -> bool:
    """Whether the counts give the order of the convs, of the dense layers and of the norms."""
    ranks = {group: arrays[keys[0]].ndim for group, keys in groups.items()}
    return all(counted([group for group in ranks if ranks[group] == rank]) for rank in set(ranks.values()))


def _current(h5: Any, groups: dict[str, list[str]], arrays: Weights, config: Any) -> Iterator[tuple[str, str]]:
    names = dict(_configured(config)) if config else {}
    if not names:
        stored = {group: h5[keys[0]].parent.attrs.get("name") for group, keys in groups.items()}
        if all(isinstance(name, str) for name in stored.values()) and len(set(stored.values())) == len(stored):
            names = stored
    for group in [*(group for group in names if group in groups), *(group for group in groups if group not in names)]:
        keys = groups[group]
        for role, key in zip(roles(group.rpartition("/")[2], [arrays[key] for key in keys]), keys, strict=True):
            yield f"{names.get(group, group)}/{role}", key


def _configured(model: Any, group: str = "", name: str = "") -> Iterator[tuple[str, str]]:
    """Each layer's place in the weights file, and its name, in the model's order."""
    counts: Counter[str] = Counter()
    for layer in model["config"].get("layers", ()):
        if "keras.src.ops" not in str(layer.get("module")):
            kind = snake_case(layer["class_name"])
            place = f"{group}{kind}_{counts[kind]}" if counts[kind] else group + kind
            counts[kind] += 1
            yield place, (own := f"{name}{layer['config'].get('name', place)}")
            yield from _configured(layer, f"{place}/", f"{own}/")


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", class_name).lower()


def roles(kind: str, arrays: list[Array]) -> list[str]:
    """Names for a layer's variables, from its class in snake case and their ranks."""
    ranks = [array.ndim for array in arrays]
    if ranks == [1, 1, 1, 1]:
        return ["gamma", "beta", "moving_mean", "moving_variance"]
    if ranks == [1, 1] and kind.startswith("layer_norm"):
        return ["gamma", "beta"]
    if len(ranks) == 1 and kind.startswith("einsum"):
        return ["kernel"]
    if ranks in ([4, 4], [4, 4, 1]):
        return ["depthwise_kernel", "pointwise_kernel", "bias"][: len(ranks)]
    if ranks in ([4], [4, 1], [2], [2, 1]) and "transpose" not in kind:
        return ["depthwise_kernel" if kind.startswith("depthwise") else "kernel", "bias"][: len(ranks)]
    return [f"variable_{index}" for index in range(len(arrays))]

"""Keras files, read without Keras: `.keras`, `.weights.h5`, and the older `.h5` of a model or of its weights.

Tensors are named `layer/role`, with the names of any nested models before that, in each layer's own order.
"""

import io
import json
import re
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from attrs import evolve

from zoo.base import limits
from zoo.base.arrays import Array, Weights, number_type
from zoo.base.natural_order import natural_key
from zoo.files import untrusted
from zoo.weights.checkpoint import OPTIMIZER_STATE, TENSORFLOW, Checkpoint
from zoo.weights.matching.order import parse_counters, sort_by_counters

NAME = "Keras"
HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
CONFIG, WEIGHTS = "config.json", "model.weights.h5"
COMPILE_CONFIG = "compile_config"  # the key of a model's config that holds its loss
CARRIER = "twinzoo-spec"  # the layer that marks a model of ours, which flattens in CHW order
_CONTAINERS = ("layers", "_layer_checkpoint_dependencies")  # the second is Keras 2's
_NO_LAYERS = ("optimizer", "metric", "seed_gen")  # how the names of other objects with variables begin
_END_OFFSETS = {0: 40, 1: 44}  # where an HDF5 superblock says how long the file is, by its version
_LATER_END_OFFSET = 28

Config = dict[str, Any]  # the JSON that describes a whole model
Names = list[tuple[str, str]]  # a tensor's name, and the path of its data set
Groups = dict[str, list[str]]  # a layer's place in the file, and the paths of its data sets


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
        arrays = _read_arrays(h5, size)
        if "model_config" in h5.attrs:
            config = json.loads(h5.attrs["model_config"])
        if isinstance(config, dict) and "training_config" in h5.attrs:
            with suppress(TypeError, ValueError):  # the model serves without its loss
                config[COMPILE_CONFIG] = json.loads(h5.attrs["training_config"])
        names, ordered = _name_tensors(h5, arrays, config)
        has_carrier = _has_carrier(h5)
    tensors = {name: arrays.pop(key) for name, key in names}
    if len(tensors) < len(names):
        raise ValueError("two of its tensors have one name")
    left_out = {key: OPTIMIZER_STATE if "optimizer" in key else "not a layer's weight" for key in arrays}
    if config is not None and not isinstance(config, dict):
        raise ValueError("its model config is not a mapping")
    layout = evolve(TENSORFLOW, flatten="CHW") if has_carrier and config is None else TENSORFLOW
    return Checkpoint(str(path), NAME, tensors, layout, ordered, left_out=left_out), config


def _check_length(superblock: bytes, size: int) -> None:
    """HDF5 records where the file ends, but does not mind more."""
    version = superblock[len(HDF5_MAGIC)]
    (end,) = struct.unpack_from("<Q", superblock, _END_OFFSETS.get(version, _LATER_END_OFFSET))
    if end != size:
        raise ValueError(f"it declares {end} bytes, and has {size}")


def _has_carrier(h5: Any) -> bool:
    key = "layers/sequential/vars"
    return bool(key in h5 and h5[key].attrs.get("name") == CARRIER)


def _read_arrays(h5: Any, size: int) -> Weights:
    """Every data set of numbers, by its path. HDF5 can point into other files, and can declare more than it stores."""
    arrays = {}
    room = limits.expansion(size)
    for dataset in _walk_datasets(h5):
        if dataset.dtype.kind not in "biuf" and dataset.attrs.get("dtype") != "bfloat16":
            continue
        room -= dataset.nbytes
        lies_elsewhere = dataset.external or dataset.is_virtual
        too_large = room < 0 or (not dataset.compression and dataset.nbytes > size)
        if lies_elsewhere or too_large:
            raise ValueError(f"{dataset.name} declares data that the file does not hold")
        array = np.asarray(dataset[()])
        arrays[dataset.name] = array.view(number_type("bfloat16")) if array.dtype.kind == "V" else array
    return arrays


def _walk_datasets(h5: Any) -> Iterator[Any]:
    import h5py

    pending = [h5]
    seen = set()
    while pending:
        group = pending.pop()
        for key in group:
            # The kind of link is tested first, since to follow one may open another file.
            if not isinstance(group.get(key, getlink=True), h5py.HardLink) or (item := group[key]).id in seen:
                raise ValueError(f"{key} is a link")
            seen.add(item.id)
            if isinstance(item, h5py.Group):
                pending.append(item)
            else:
                yield item


def _name_tensors(h5: Any, arrays: Weights, config: Any) -> tuple[Names, bool]:
    """The layers' tensors, and whether they come in the model's order."""
    root = h5.get("model_weights", h5)
    if "layer_names" in root.attrs or "layer_names0" in root.attrs:
        return _name_legacy_tensors(root, config), True
    groups = _group_by_layer(arrays)
    names = _name_grouped_tensors(groups, arrays, _name_layers(h5, groups, config))
    return names, _lists_layers(config) or _is_counted(groups, arrays)


def _lists_layers(config: Any) -> bool:
    return bool(config and "layers" in config["config"])


def _name_legacy_tensors(root: Any, config: Any) -> Names:
    """The older files list their layers, and the weights of every layer, by name."""
    layer_configs = [layer["config"] for layer in config["config"]["layers"]] if _lists_layers(config) else []
    nested_models = {layer["name"] for layer in layer_configs if "layers" in layer}
    names = []
    for layer in _read_name_list(root, "layer_names"):
        keys = _read_name_list(root[layer], "weight_names")
        scopes = {key.rpartition("/")[0] for key in keys}
        nested = layer in nested_models or len(scopes) > 1
        for key in keys:
            name = key.removeprefix(f"{layer}/") if nested else key.rpartition("/")[2]
            names.append((f"{layer}/{name.removesuffix(':0')}", root[layer][key].name))
    return names


def _read_name_list(group: Any, attribute: str) -> list[str]:
    """A list that may have been split, because an attribute holds only 64 KB."""
    parts = sorted((key for key in group.attrs if re.fullmatch(rf"{attribute}\d*", key)), key=natural_key)
    names = [name for part in parts for name in group.attrs[part]]
    return [name.decode() if isinstance(name, bytes) else str(name) for name in names]


def _group_by_layer(arrays: Weights) -> Groups:
    """Keras 3 files a layer under its class and a count, or its attribute, and its variables under their places."""
    groups: Groups = {}
    for key in sorted(arrays, key=parse_counters):
        holder = key.replace("\\", "/").rpartition("/vars/")[0]  # empty if this is no variable
        parts = [part for part in holder.split("/") if part and part not in _CONTAINERS]
        if parts and not any(part.lstrip("_").startswith(_NO_LAYERS) for part in parts):
            groups.setdefault("/".join(parts), []).append(key)
    return groups


def _is_counted(groups: Groups, arrays: Weights) -> bool:
    """Whether the counts give the order of the convs, of the dense layers and of the norms."""
    places_by_rank: dict[int, list[str]] = {}
    for place, keys in groups.items():
        places_by_rank.setdefault(arrays[keys[0]].ndim, []).append(place)
    return all(sort_by_counters(places) for places in places_by_rank.values())


def _name_layers(h5: Any, groups: Groups, config: Any) -> dict[str, str]:
    """The layers' names by their places: the config's, or else the file's, if those tell all the layers apart."""
    if config and (configured := dict(_walk_config(config))):
        return configured
    stored = {place: h5[keys[0]].parent.attrs.get("name") for place, keys in groups.items()}
    if all(isinstance(name, str) for name in stored.values()) and len(set(stored.values())) == len(stored):
        return stored
    return {}


def _name_grouped_tensors(groups: Groups, arrays: Weights, layer_names: dict[str, str]) -> Names:
    named_places = [place for place in layer_names if place in groups]
    other_places = [place for place in groups if place not in layer_names]
    names = []
    for place in named_places + other_places:
        keys = groups[place]
        layer = _name_place(place, layer_names)
        kind = place.rpartition("/")[2]
        for role, key in zip(roles(kind, [arrays[key] for key in keys]), keys, strict=True):
            names.append((f"{layer}/{role}", key))
    return names


def _name_place(place: str, layer_names: dict[str, str]) -> str:
    """An attention layer's projections go under that layer's name, since its place may be another layer's name."""
    owner, _, part = place.rpartition("/")
    if owner in layer_names and owner.rpartition("/")[2].startswith("multi_head_attention"):
        return f"{layer_names[owner]}/{part}"
    return layer_names.get(place, place)


def _walk_config(model: Any, outer_place: str = "", outer_name: str = "") -> Iterator[tuple[str, str]]:
    """Each layer's place in the weights file, and its name, in the model's order."""
    counts: Counter[str] = Counter()
    for layer in model["config"].get("layers", ()):
        if "keras.src.ops" in str(layer.get("module")):
            continue
        kind = snake_case(layer["class_name"])
        place = f"{outer_place}{kind}_{counts[kind]}" if counts[kind] else outer_place + kind
        counts[kind] += 1
        name = f"{outer_name}{layer['config'].get('name', place)}"
        yield place, name
        yield from _walk_config(layer, f"{place}/", f"{name}/")


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", class_name).lower()


def roles(kind: str, arrays: list[Array]) -> list[str]:
    """Names for a layer's variables, from its class in snake case and their ranks."""
    ranks = [array.ndim for array in arrays]
    if ranks == [1, 1, 1, 1]:
        return ["gamma", "beta", "moving_mean", "moving_variance"]
    if ranks == [1, 1] and kind.startswith("layer_norm"):
        return ["gamma", "beta"]
    if (len(ranks) == 1 or ranks == [1, 1]) and kind.startswith("einsum"):
        return ["kernel", "bias"][: len(ranks)]
    if ranks in ([4, 4], [4, 4, 1]):
        return ["depthwise_kernel", "pointwise_kernel", "bias"][: len(ranks)]
    if ranks in ([4], [4, 1], [2], [2, 1]) and "transpose" not in kind:
        kernel = "depthwise_kernel" if kind.startswith("depthwise") else "kernel"
        return [kernel, "bias"][: len(ranks)]
    return [f"variable_{index}" for index in range(len(arrays))]

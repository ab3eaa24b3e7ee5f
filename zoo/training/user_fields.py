"""The fields of a recipe that the user gave: in a file, in a mapping, and as keywords or flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo import registry
from zoo.base import schema
from zoo.base.versions import check_version
from zoo.files.text import read_yaml
from zoo.graph.spec import Preprocessing
from zoo.loading.reference import ModelArgument
from zoo.training.recipe import NEWEST_VERSION, recipe_keys, with_lists
from zoo.training.user_objects import CODE_KEYS

_PATH_KEYS = ("data", "model", "weights", "backbone", "labels")


def gather_fields(source: ModelArgument | Mapping[str, Any] | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The source's fields with the overrides on top. Paths become absolute, and the model's fields go under `cfg`."""
    from_source = _read_source(source)
    overrides = _with_absolute_paths(overrides, Path())
    fields = from_source | overrides
    where = f"the recipe {source}" if isinstance(source, str | os.PathLike) else "the recipe"
    check_version(fields.get("version", 1), where, NEWEST_VERSION)
    of_model = {key: value for key, value in fields.items() if key not in (*recipe_keys(), *CODE_KEYS)}
    of_recipe = {key: value for key, value in fields.items() if key not in of_model}
    cfg = _cfg_of(from_source) | _cfg_of(overrides) | of_model
    if isinstance(cfg.get("preprocessing"), Preprocessing):  # a run stores its recipe as YAML
        cfg["preprocessing"] = schema.unstructure(cfg["preprocessing"])
    return of_recipe | {"cfg": with_lists(cfg)} if cfg else of_recipe


def _read_source(source: ModelArgument | Mapping[str, Any] | None) -> dict[str, Any]:
    """A source is a recipe, as a mapping or a YAML file; or else it names the model."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        return _with_absolute_paths(source, Path())
    if isinstance(source, str | os.PathLike) and str(source).lower().endswith((".yaml", ".yml")):
        fields = schema.structure(read_yaml(source), dict[str, Any], str(source))
        if registry.FAMILY not in fields:
            return _with_absolute_paths(fields, Path(source).parent)
    return _with_absolute_paths({"model": source}, Path())


def _cfg_of(fields: Mapping[str, Any]) -> dict[str, Any]:
    return schema.structure(fields.get("cfg") or {}, dict[str, Any], "cfg")


def _with_absolute_paths(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Paths start at `folder`. A value that is not there may be a tag or an address, so it stays as it is."""
    result = dict(fields)
    if isinstance(result.get("cfg"), dict):
        result["cfg"] = _with_absolute_paths(result["cfg"], folder)
    for key in _PATH_KEYS:
        value = result.get(key)
        if isinstance(value, str | os.PathLike) and not registry.own_name(value):
            path = os.path.abspath(folder / os.path.expanduser(value))
            is_path = key == "data" or os.path.exists(path) or os.path.exists(f"{path}.index")
            result[key] = path if is_path else os.fspath(value)
    return result

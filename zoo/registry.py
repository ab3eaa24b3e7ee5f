"""From a name to its family, its cfg row and a builder function for each backend."""

import fnmatch
import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from attrs import evolve, fields_dict

from zoo import models
from zoo.backends import lookup as backend
from zoo.base.errors import ZooError, unknown
from zoo.base.schema import structure
from zoo.entry import Entry, Row, family_module
from zoo.files.paths import as_path
from zoo.files.text import read_yaml
from zoo.graph.adapt import Variation, feature_maps, split_options
from zoo.graph.spec import ModelSpec, check_version
from zoo.importers import darknet_cfg
from zoo.weights import catalog

_YAML_VERSION = 1
FAMILY = "family"  # the key that marks a YAML file as a model


def lower(name: str, *arguments: Any) -> backend.Model:
    return backend.load(name).build(*arguments)


_LOWERINGS = {name: partial(lower, name) for name in backend.FRAMEWORKS}


@cache
def _entries() -> dict[str, Entry]:
    return {
        name: _of_module(table.stem, name, row, tuple(row.pop("aliases", ())))
        for table in sorted(Path(models.__file__).parent.glob("*.yaml"))
        for name, row in read_yaml(table).items()
    }


def _of_module(module: str, name: str, row: Row, aliases: tuple[str, ...] = ()) -> Entry:
    return Entry(name, row, partial(_from_module, module), _LOWERINGS, module, aliases)


def own_name(name: object) -> str | None:
    """The registered name of a name or alias."""
    found = (each.name for each in _entries().values() if name in (each.name, *each.aliases))
    return next(found, None) if isinstance(name, str) else None


def spellings() -> list[str]:
    return [each for name in names() for each in (name, *_entries()[name].aliases)]


def names() -> list[str]:
    """In natural order: resnet18 before resnet101."""
    return sorted(_entries(), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(8), name))


def list_models(pattern: str = "*", pretrained: bool = False) -> list[str]:
    """The registered names that match a shell-style pattern; with `pretrained`, only those that have weights."""
    pattern = structure(pattern, str, "pattern").lower() or "*"
    found = {own_name(each) for each in spellings() if fnmatch.fnmatchcase(each.lower(), pattern)}
    return [name for name in names() if name in found and (not pretrained or catalog.releases(name))]


def is_darknet_cfg(name: object) -> bool:
    return _suffix(name) == ".cfg"


def is_description(name: object) -> bool:
    """Whether this is the path of a file that describes a model and holds no weights. It stands for a name."""
    return _suffix(name) in (".cfg", ".yaml", ".yml")


def _suffix(name: object) -> str:
    return os.path.splitext(name)[1].lower() if isinstance(name, str | os.PathLike) else ""


def find(name: object) -> Entry:
    if is_darknet_cfg(name):
        path = as_path(name)
        return Entry(path.name, {}, partial(_from_spec, darknet_cfg.read(path)), _LOWERINGS)
    if is_description(name):
        return _from_yaml(as_path(name))
    if not (own := own_name(name)):
        raise unknown("model", name, spellings())
    return _entries()[own]


def _from_yaml(path: Path) -> Entry:
    """`family` is a family of ours, or a registered model whose row the other fields override."""
    row = structure(read_yaml(path), dict[str, Any], str(path))
    check_version(row.pop("version", _YAML_VERSION), str(path), _YAML_VERSION)
    modules = sorted({entry.module for entry in _entries().values() if entry.module})
    if FAMILY not in row:
        raise ZooError(
            f"{path} describes no model. Give it a line such as `{FAMILY}: resnet`, and that family's fields."
        )
    if own := own_name(family := row.pop(FAMILY)):
        entry = evolve(_entries()[own], base=own)
    elif family in modules:
        entry = _of_module(family, family, {})
    else:
        raise ZooError(f"{path}: {unknown(FAMILY, family, [*modules, *spellings()])}")
    key = entry.backbone_field or ""
    holder, key = (row[key], "name") if isinstance(row.get(key), dict) else (row, key)
    if isinstance(backbone := holder.get(key), str) and not own_name(backbone):
        holder[key] = str(path.parent / backbone) if os.path.exists(path.parent / backbone) else backbone
    return _varied(entry, path.name, row)


def _varied(base: Entry, name: str, cfg: Row) -> Entry:
    return evolve(base, name=name, row={**base.row, **cfg}, aliases=(), stated={**base.stated, **cfg})


def register(
    name: str,
    base: str | Callable[..., ModelSpec] | None = None,
    /,
    *,
    builders: Mapping[str, Callable[..., backend.Model]] | None = None,
    **cfg: Any,
) -> None:
    """Add a model under a new name, with `cfg` as its defaults.

    `base` is a registered model to vary, or a function that takes the cfg as keywords and returns a ModelSpec.
    In its place, `builders` maps backends to functions that return a hand-written native model.
    Raises ZooError if the name is taken or the cfg does not describe a model.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise ZooError(f"cannot register {name!r}: a name is made of letters, digits, _ and -. A dot starts a tag.")
    if own_name(name):
        raise ZooError(f"{name} is registered already. Choose another name.")
    if (base is None) == (builders is None):
        raise ZooError(f"to register {name}, give one of: a model to vary, a function for its ModelSpec, or builders.")
    if builders is not None:
        if not isinstance(builders, Mapping) or not builders or not all(map(callable, builders.values())):
            raise ZooError(f'the builders of {name} must map backends to functions: {{"paddle": make_layer}}.')
        if strangers := set(builders) - set(backend.FRAMEWORKS):
            raise unknown("backend", strangers.pop(), backend.FRAMEWORKS)
        entry = Entry(name, cfg, None, dict(builders))
    elif callable(base):
        entry = Entry(name, cfg, partial(_from_function, base), _LOWERINGS, stated=cfg)
    else:
        entry = _varied(find(base), name, cfg)
    if entry.family is not None:
        entry.describe()
    _entries()[name] = entry


def check_call(name: str, function: Callable[..., object], options: Row) -> None:
    """Raise ZooError unless a user's function takes exactly these keywords."""
    signature = inspect.signature(function)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        _check_known(name, options, list(signature.parameters))
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ZooError(f"{name}: {error}. Pass it as an option, or register a default for it.") from None


def _check_known(name: str, options: Row, known: list[str]) -> None:
    for key in options:
        if key in _BUILD_OPTIONS and key not in known:
            raise ZooError(f"{name}: unknown option {key!r}. It cannot be part of this model's description.")
        if key not in known:
            raise ZooError(f"{name}: {unknown('option', key, [*known, *fields_dict(Variation), *_BUILD_OPTIONS])}")


_BUILD_OPTIONS = ("backend", "pretrained", "weights", "data_format", "dtype", "seed")


def _from_module(module_name: str, name: str, row: Row) -> ModelSpec:
    module = family_module(module_name)
    variation, cfg = split_options(row, name)
    fields = fields_dict(module.Cfg)
    _check_known(name, cfg, list(fields))
    for key, value in cfg.items():
        if fields[key].type is ModelSpec:
            cfg[key] = feature_maps(_backbone(value))
    return variation.apply(evolve(module.describe(structure(cfg, module.Cfg, name)), name=name))


def _backbone(value: object) -> ModelSpec:
    if isinstance(value, Mapping):
        fields = structure(value, dict[str, Any], "backbone")
        name = fields.pop("name", None)
    elif isinstance(value, ModelSpec):
        return value
    else:
        name, fields = value, {}
    if (entry := find(name)).backbone_field:
        raise ZooError(f"{entry.name} stands on a backbone, and cannot be one. Name a classifier.")
    return entry.describe(**fields)


def _from_spec(spec: ModelSpec, name: str, row: Row) -> ModelSpec:
    variation, cfg = split_options(row, name)
    _check_known(name, cfg, [])
    return variation.apply(spec)


def _from_function(function: Callable[..., ModelSpec], name: str, row: Row) -> ModelSpec:
    variation, cfg = split_options(row, name)
    cfg |= {key: row[key] for key in inspect.signature(function).parameters if key in row}
    check_call(name, function, cfg)
    spec = function(**cfg)
    if not isinstance(spec, ModelSpec):
        raise ZooError(f"the function of {name} returned a {type(spec).__name__}. Return a zoo.ModelSpec.")
    return variation.apply(spec)

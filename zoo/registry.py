"""From a name, or a file that describes a model, to its family and its cfg; and from those to a ModelSpec."""

import fnmatch
import importlib
import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from attrs import evolve, field, fields_dict, frozen

from zoo import models
from zoo.backends.lookup import FRAMEWORKS
from zoo.backends.protocol import Model
from zoo.base.errors import ZooError, abridge, prefixed, unknown
from zoo.base.natural_order import natural_key
from zoo.base.schema import structure
from zoo.base.versions import check_version
from zoo.files.paths import as_path
from zoo.files.text import read_packaged_yaml, read_yaml
from zoo.graph.adapt import Variation, feature_maps, split_options
from zoo.graph.spec import ModelSpec
from zoo.importers import darknet_cfg
from zoo.weights import catalog

FAMILY = "family"  # the key that marks a YAML file as a model
_YAML_VERSION = 1
_BUILD_OPTIONS = ("backend", "pretrained", "weights", "data_format", "dtype", "seed")

Fields = Mapping[str, Any]  # of a family, with any of the options that every model takes
Family = Callable[[str, Fields], ModelSpec]  # takes the model's name too, and leaves those options to its caller


@frozen
class Entry:
    """A model that has a name: its family, and the row of the family's table that makes it this model."""

    name: str
    row: Fields
    family: Family | None  # None for a hand-written model
    module: str | None = None  # of a family of ours
    aliases: tuple[str, ...] = ()
    presets: Mapping[str, str] = field(factory=dict)  # its recipes' presets, as `zoo.models` describes them
    user_fields: Fields = field(factory=dict)  # the part of the row that the user gave, which no weights override
    base: str | None = None  # the model that a YAML file varies
    builders: Mapping[str, Callable[..., Model]] = field(factory=dict)  # of a hand-written model, by backend
    listed: bool = True  # False for timm's variants, which are there to take timm's weights
    parameters: tuple[str, ...] = ()  # of a user's function

    @property
    def catalog_name(self) -> str:
        """The model whose tags it takes."""
        return self.base or self.name

    def cfg_fields(self) -> dict[str, Any]:
        """The attrs fields of its Cfg class; none unless the family is ours."""
        return fields_dict(_family_module(self.module).Cfg) if self.module else {}

    def own_fields(self, fields: Fields) -> dict[str, Any]:
        """Those of these fields that its Cfg class has."""
        return {key: value for key, value in fields.items() if key in self.cfg_fields()}

    @property
    def backbone_field(self) -> str | None:
        return next((key for key, attribute in self.cfg_fields().items() if attribute.type is ModelSpec), None)

    def defaults_for(self, backbone: "Entry") -> dict[str, Any]:
        """The fields that this family asks of its backbone, as far as that has them and does not set them itself."""
        wanted = self.cfg_fields()[self.backbone_field or ""].metadata.get("fields", {})
        return {key: value for key, value in backbone.own_fields(wanted).items() if key not in backbone.row}

    def require_family(self) -> Family:
        if self.family is None:
            raise ZooError(
                f"{self.name} is hand-written, so it has no Graph: it can only be listed and built. "
                "For anything else, register a function that returns a ModelSpec."
            )
        return self.family

    def describe(self, /, **fields: Any) -> ModelSpec:
        """The model with these fields in place of its row's."""
        family = self.require_family()
        fields = {**self.row, **fields}
        variation, _ = split_options(fields, self.name)
        return variation.apply(evolve(family(self.name, fields), name=self.name))


def _family_module(name: str) -> Any:
    return importlib.import_module(f"{models.__name__}.{name}")


@cache
def _entries() -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for table in sorted(Path(models.__file__).parent.glob("*.yaml")):
        for name, row in read_packaged_yaml(table).items():
            if "like" in row:
                like = entries[row.pop("like")]
                entries[name] = evolve(like, name=name, row={**like.row, **row}, aliases=(), listed=False)
            else:
                aliases = tuple(row.pop("aliases", ()))
                presets = row.pop("presets", {})
                entries[name] = evolve(_entry_of_module(table.stem, name, row), aliases=aliases, presets=presets)
    return entries


def _entry_of_module(module: str, name: str, row: Fields) -> Entry:
    return Entry(name, row, partial(_describe_by_module, module), module)


def own_name(name: object) -> str | None:
    """The registered name of a name or alias."""
    if not isinstance(name, str):
        return None
    return next((entry.name for entry in _entries().values() if name in (entry.name, *entry.aliases)), None)


def names() -> list[str]:
    """Those that are listed, in natural order: resnet18 before resnet101."""
    return sorted((name for name, entry in _entries().items() if entry.listed), key=natural_key)


def variants() -> list[str]:
    """The names that are not listed."""
    return [name for name, entry in _entries().items() if not entry.listed]


def spellings() -> list[str]:
    """Every listed name and alias."""
    return [spelling for name in names() for spelling in (name, *_entries()[name].aliases)]


def list_models(pattern: str = "*", pretrained: bool = False) -> list[str]:
    """List the registered models.

    Args:
        pattern: A shell-style pattern for a name or alias, in any letter case.
        pretrained: Whether to list only the models that have published weights.

    Returns:
        The names, in natural order.

    Raises:
        ZooError: If the pattern is not text.

    Example:
        >>> zoo.list_models("vgg1?")
        ['vgg11', 'vgg13', 'vgg16', 'vgg19']
    """
    pattern = structure(pattern, str, "pattern").lower() or "*"
    matching = {own_name(spelling) for spelling in spellings() if fnmatch.fnmatchcase(spelling.lower(), pattern)}
    return [name for name in names() if name in matching and (not pretrained or catalog.releases(name))]


def is_darknet_cfg(name: object) -> bool:
    return _suffix(name) == ".cfg"


def is_description(name: object) -> bool:
    """Whether this is the path of a file that describes a model and holds no weights. It stands for a name."""
    return _suffix(name) in (".cfg", ".yaml", ".yml")


def _suffix(name: object) -> str:
    return os.path.splitext(name)[1].lower() if isinstance(name, str | os.PathLike) else ""


def find(name: object) -> Entry:
    """The entry of a name, an alias, or a YAML or Darknet cfg file."""
    if is_darknet_cfg(name):
        path = as_path(name)
        return Entry(path.name, {}, partial(_describe_as_is, darknet_cfg.read(path)))
    if is_description(name):
        return _read_yaml_model(as_path(name))
    if own := own_name(name):
        return _entries()[own]
    raise unknown("model", name, [*spellings(), *variants()])


def _read_yaml_model(path: Path) -> Entry:
    """`family` is a family of ours, or a registered model whose row the other fields override."""
    fields = structure(read_yaml(path), dict[str, Any], str(path))
    check_version(fields.pop("version", _YAML_VERSION), str(path), _YAML_VERSION)
    if FAMILY not in fields:
        raise _no_family_in(path, fields)
    family = fields.pop(FAMILY)
    modules = sorted({entry.module for entry in _entries().values() if entry.module})
    if own := own_name(family):
        base = evolve(_entries()[own], base=own)
    elif family in modules:
        base = _entry_of_module(family, family, {})
    else:
        raise ZooError(f"{path}: {unknown(FAMILY, family, [*modules, *spellings(), *variants()])}")
    if (key := base.backbone_field) and key in fields:
        fields[key] = _backbone_beside(path, fields[key])
    return _vary(base, path.name, fields)


def _no_family_in(path: Path, fields: Fields) -> ZooError:
    """A key that no family has is named, since it may have been meant for `family`."""
    known = {*fields_dict(Variation), *(key for entry in _entries().values() for key in entry.cfg_fields())}
    strangers = [repr(key[:60]) for key in fields if key not in known]
    fault = f": it has no `{FAMILY}`, and no model takes {abridge(strangers)}" if strangers else ""
    return ZooError(
        f"{path} describes no model{fault}. Give it a line such as `{FAMILY}: resnet`, and that family's fields."
    )


def _backbone_beside(file: Path, backbone: Any) -> Any:
    """A backbone's path starts at the folder of the file that names it."""
    if isinstance(backbone, dict) and "name" in backbone:
        return backbone | {"name": _backbone_beside(file, backbone["name"])}
    if isinstance(backbone, str) and not own_name(backbone) and os.path.exists(file.parent / backbone):
        return str(file.parent / backbone)
    return backbone


def _vary(base: Entry, name: str, fields: Fields) -> Entry:
    """A variant takes no alias or preset of its base: those belong to the published model."""
    row = {**base.row, **fields}
    user_fields = {**base.user_fields, **fields}
    return evolve(base, name=name, row=row, aliases=(), presets={}, user_fields=user_fields, listed=True)


def register(
    name: str,
    base: str | Callable[..., ModelSpec] | None = None,
    /,
    *,
    builders: Mapping[str, Callable[..., Model]] | None = None,
    **cfg: Any,
) -> None:
    """Add a model under a new name, for this process.

    Args:
        name: The new name, of letters, digits, _ and -.
        base: A registered model to vary, or a function that takes the cfg as keywords and returns a ModelSpec.
        builders: In place of `base`, a function for each backend that returns a hand-written native model.
        **cfg: The model's defaults.

    Raises:
        ZooError: If the name is taken, or the cfg does not describe a model.

    Example:
        >>> zoo.register("resnet26", "resnet50", stages=[2, 2, 2, 2])
        >>> zoo.describe("resnet26").num_params
        15995176
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
        raise ZooError(f"cannot register {name!r}: a name is made of letters, digits, _ and -. A dot starts a tag.")
    if name in spellings():
        raise ZooError(f"{name} is registered already. Choose another name.")
    if (base is None) == (builders is None):
        raise ZooError(f"to register {name}, give one of: a model to vary, a function for its ModelSpec, or builders.")
    if builders is not None:
        _check_builders(name, builders)
        entry = Entry(name, cfg, None, builders=dict(builders))
    elif callable(base):
        parameters = (*inspect.signature(base).parameters, *cfg)
        entry = Entry(name, cfg, partial(_describe_by_function, base), user_fields=cfg, parameters=parameters)
    else:
        entry = _vary(find(base), name, cfg)
    if entry.family is not None:
        entry.describe()  # so that a bad cfg is refused now, and not at its first use
    _entries()[name] = entry


def _check_builders(name: str, builders: object) -> None:
    if not isinstance(builders, Mapping) or not builders or not all(map(callable, builders.values())):
        raise ZooError(f'the builders of {name} must map backends to functions: {{"paddle": make_layer}}.')
    for backend in builders:
        if backend not in FRAMEWORKS:
            raise unknown("backend", backend, FRAMEWORKS)


def check_call(name: str, function: Callable[..., object], options: Fields) -> None:
    """Raise ZooError unless a user's function takes exactly these keywords."""
    signature = inspect.signature(function)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        _check_known(name, options, list(signature.parameters))
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ZooError(f"{name}: {error}. Pass it as an option, or register a default for it.") from None


def _check_known(name: str, options: Fields, known: list[str]) -> None:
    for key in (key for key in options if key not in known):
        if key in _BUILD_OPTIONS:
            raise ZooError(f"{name}: unknown option {key!r}. It cannot be part of this model's description.")
        message = str(unknown("option", key, [*known, *fields_dict(Variation), *_BUILD_OPTIONS]))
        if families := _families_with_field(key):
            message += f" {key!r} is a field of other families ({', '.join(families)})."
        raise ZooError(f"{name}: {message}")


def _families_with_field(key: str) -> list[str]:
    return sorted({entry.module for entry in _entries().values() if entry.module and key in entry.cfg_fields()})


def split_backbone(backbone: object) -> tuple[object, dict[str, Any]]:
    """A backbone is given as a model, or as a mapping of `name` and that model's fields."""
    if not isinstance(backbone, Mapping):
        return backbone, {}
    fields = structure(backbone, dict[str, Any], "backbone")
    if "name" not in fields:
        raise ZooError(f"backbone has no `name` among its keys ({abridge(fields)}). Name its model.")
    return fields.pop("name"), fields


def check_is_backbone(entry: Entry) -> None:
    if entry.backbone_field:
        raise ZooError(f"{entry.name} stands on a backbone, and cannot be one. Name a classifier.")


def _describe_backbone(backbone: object, owner: Entry) -> ModelSpec:
    if isinstance(backbone, ModelSpec):
        return backbone
    name, fields = split_backbone(backbone)
    entry = find(name)
    check_is_backbone(entry)
    return entry.describe(**owner.defaults_for(entry) | fields)


def _family_fields(fields: Fields) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in fields_dict(Variation)}


def _describe_by_module(module_name: str, name: str, fields: Fields) -> ModelSpec:
    module = _family_module(module_name)
    attributes = fields_dict(module.Cfg)
    values = _family_fields(fields)
    _check_known(name, values, list(attributes))
    for key in (key for key in values if attributes[key].type is ModelSpec):
        with prefixed(name):
            values[key] = feature_maps(_describe_backbone(values[key], _entry_of_module(module_name, name, {})))
    cfg = structure(values, module.Cfg, name)
    with prefixed(name):
        spec: ModelSpec = module.describe(cfg)
    return spec


def _describe_as_is(spec: ModelSpec, name: str, fields: Fields) -> ModelSpec:
    _check_known(name, _family_fields(fields), [])
    return spec


def _describe_by_function(function: Callable[..., ModelSpec], name: str, fields: Fields) -> ModelSpec:
    """The function may take an option such as num_classes itself."""
    taken = {key: fields[key] for key in inspect.signature(function).parameters if key in fields}
    keywords = _family_fields(fields) | taken
    check_call(name, function, keywords)
    with prefixed(name):
        spec = function(**keywords)
    if not isinstance(spec, ModelSpec):
        raise ZooError(f"the function of {name} returned a {type(spec).__name__}. Return a zoo.ModelSpec.")
    return spec

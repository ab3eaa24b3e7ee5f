"""Plain data from YAML, JSON or keyword arguments, checked strictly into attrs classes."""

import math
import numbers
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.errors import ClassValidationError, ForbiddenExtraKeysError, IterableValidationError

from zoo.base.errors import ZooError, suggest
from zoo.base.versions import added_fields

T = TypeVar("T")
Validator = Callable[[object, Any, Any], None]

_converter = cattrs.Converter(forbid_extra_keys=True)
# For each type of a field: the values that it accepts, and its name in messages.
_SCALARS: dict[type, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    bool: (bool, "true or false"),
    str: (str, "text"),
}


def structure(data: object, cls: type[T], where: str) -> T:
    """Check `data` into `cls`. Raises a ZooError that starts with `where` and names the field at fault."""
    try:
        return _converter.structure(data, cls)
    except Exception as error:
        raise ZooError(f"{where}: {_explain(error, '')}") from None


def count(value: object, argument: str, least: int = 1) -> int:
    """An argument that must be a whole number, at least `least`."""
    number = structure(value, int, argument)
    if number < least:
        raise ZooError(f"{argument} must be at least {least}, not {number}.")
    return number


def unstructure(value: object) -> Any:
    return _converter.unstructure(value)


def subclasses(base: type, abstract: tuple[type, ...] = ()) -> dict[str, type]:
    """The attrs classes below `base`, by name, less the abstract ones."""
    by_name: dict[str, type] = {}
    children: list[type] = base.__subclasses__()
    for child in children:
        # attrs replaces each class with a slotted copy, and the original can linger among the subclasses.
        if "__slots__" not in vars(child):
            continue
        if child not in abstract:
            by_name[child.__name__] = child
        by_name |= subclasses(child, abstract)
    return by_name


def tag_subclasses(base: type, key: str, abstract: tuple[type, ...] = ()) -> None:
    """Store each subclass of `base` with its class name under `key`. A subclass may be defined in any module."""
    known: dict[str, type] = {}

    def read(data: Any, _: type) -> object:
        fields = dict(_require_mapping(data))
        name = fields.pop(key, None)
        if str(name) not in known:
            known.update(subclasses(base, abstract))
        if str(name) not in known:
            raise ValueError(f"unknown {key} {name!r}. {suggest(name, known)}")
        return _converter.structure(fields, known[name])

    def write(value: object) -> dict[str, Any]:
        return {key: type(value).__name__, **unstructure(value)}

    _converter.register_structure_hook_func(lambda cls: cls is base, read)
    _converter.register_unstructure_hook_func(lambda cls: cls is base, write)


def within(low: float, high: float = math.inf) -> Validator:
    """An attrs validator for a number, or for each number of a tuple. Both ends are allowed."""

    def check(_: object, field: Any, value: Any) -> None:
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            if isinstance(item, numbers.Real) and (item < low or not item <= high):
                bounds = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
                raise ZooError(f"{field.name} must be {bounds}, not {item}.")

    return check


def not_empty(_: object, field: Any, value: Any) -> None:
    if not value:
        raise ZooError(f"{field.name} must not be empty.")


def _explain(error: BaseException, path: str) -> str:
    """The first fault in cattrs' tree of errors, after the `path` of fields and indices that leads to it."""
    if isinstance(error, ClassValidationError | IterableValidationError):
        noted, plain = error.group_exceptions()
        misspelt = [inner for inner in plain if isinstance(inner, ForbiddenExtraKeysError)]
        if misspelt:  # first, since a misspelt field also shows as a missing one
            return _explain(misspelt[0], path)
        if not noted:
            return _explain(plain[0], path)
        inner, note = noted[0]
        step = f".{note.name}" if hasattr(note, "name") else f"[{note.index!r}]"
        return _explain(inner, path + step)
    if isinstance(error, ForbiddenExtraKeysError):
        name = min(error.extra_fields, key=str)
        text = f"unknown field {name!r:.80}. {suggest(name, attrs.fields_dict(error.cl))}"
    elif isinstance(error, KeyError):
        text = "this field is required."
    else:
        text = str(error)
    return f"{path.lstrip('.')}: {text}" if path else text


def _expected(what: str, value: object) -> ValueError:
    return ValueError(f"expected {what}, got {value!r:.60}.")


def _require_mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise _expected("a mapping of names to values", value)
    return value


def _read_scalar(value: Any, cls: type) -> object:
    # cattrs would coerce: bool("false") is true, and int(2.5) is 2.
    accepted, what = _SCALARS[cls]
    if not isinstance(value, accepted) or (isinstance(value, bool) and cls is not bool):
        raise _expected(what, value)
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("this number is far too large.")
    result = cls(value)
    if cls is float and not math.isfinite(result):
        raise _expected("a finite number", value)
    return result


def _read_literal(value: object, cls: type) -> object:
    if value not in get_args(cls):
        raise ValueError(f"{value!r:.60} is not allowed. {suggest(value, map(str, get_args(cls)))}")
    return value


def _read_union(value: object, cls: type) -> object:
    if value is None and NoneType in get_args(cls):
        return None
    errors = {}
    for option in get_args(cls):
        if option is not NoneType:
            try:
                return _converter.structure(value, option)
            except Exception as error:
                errors[option] = error
    raise errors[_likeliest_option(value, list(errors))]


def _likeliest_option(value: object, options: list[Any]) -> Any:
    """Of a union that does not take the value. A union lists its mapping last."""
    tuples = [option for option in options if get_origin(option) is tuple]
    if tuples and isinstance(value, list | tuple):
        return tuples[0]
    return options[-1 if isinstance(value, Mapping) else 0]


def _read_tuple(value: object, cls: type) -> object:
    items = get_args(cls)
    if not isinstance(value, list | tuple | range):
        raise _expected("a list", value)
    if items[-1] is Ellipsis:
        return tuple(_converter.structure(value, list[items[0]]))  # type: ignore[valid-type]
    if len(value) != len(items):
        raise _expected(f"a list of {len(items)}", value)
    return tuple(map(_converter.structure, value, items))


def _record_reader(cls: type) -> Callable[[object, type], object]:
    read: Callable[[Any, Any], object] = cattrs.gen.make_dict_structure_fn(cls, _converter)
    return lambda value, _: value if isinstance(value, cls) else read(_require_mapping(value), cls)


def _record_writer(cls: type) -> Callable[[Any], object]:
    sparse: dict[str, Any] = {name: cattrs.override(omit_if_default=True) for name in added_fields(cls)}
    return cattrs.gen.make_dict_unstructure_fn(cls, _converter, **sparse)


def _dict_reader(cls: type) -> Callable[[object, type], object]:
    read: Callable[[Any, Any], object] = cattrs.gen.make_mapping_structure_fn(cls, _converter)
    return lambda value, _: read(_require_mapping(value), cls)


def _has_origin(*origins: object) -> Callable[[Any], bool]:
    return lambda cls: get_origin(cls) in origins


for _cls in _SCALARS:
    _converter.register_structure_hook(_cls, _read_scalar)
_converter.register_structure_hook_factory(attrs.has, _record_reader)
_converter.register_unstructure_hook_factory(attrs.has, _record_writer)
_converter.register_structure_hook_factory(_has_origin(dict), _dict_reader)
_converter.register_structure_hook_func(_has_origin(Literal), _read_literal)
_converter.register_structure_hook_func(_has_origin(Union, UnionType), _read_union)
_converter.register_structure_hook_func(_has_origin(tuple), _read_tuple)

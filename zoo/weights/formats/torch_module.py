"""The state dict of a whole pickled `torch.nn.Module`, from its attributes. Its code is neither needed nor run."""

from collections.abc import Iterator
from typing import Any

from zoo.base import limits
from zoo.files.unpickler import Opaque

_TABLES = ("_parameters", "_buffers", "_modules")
# A pickle can make a module its own child, or the child of many.
_LONGEST_NAME = 500
_MOST_ENTRIES = 10 * limits.LAYERS


def is_module(value: object) -> bool:
    if not isinstance(value, Opaque) or not isinstance(value.state, dict):
        return False
    return all(isinstance(value.state.get(table), dict) for table in _TABLES)


def module_state_dict(module: Opaque) -> dict[object, object]:
    """With the names and the order that the module's own `state_dict()` gives."""
    entries: dict[object, object] = {}
    for count, (name, value) in enumerate(_walk(module.state, "")):
        if count > _MOST_ENTRIES or len(name) > _LONGEST_NAME:
            raise limits.TooLarge("its module has too many parts, or holds itself. Save its state_dict().")
        if value is not None:
            entries[name] = value
    return entries


def _walk(attributes: Any, prefix: str) -> Iterator[tuple[str, object]]:
    """Each parameter, buffer and child by its dotted name. The value is None where a state dict has no entry."""
    transient = attributes.get("_non_persistent_buffers_set", ())
    if isinstance(transient, Opaque):  # before protocol 4, a set is a call with a list
        (transient,) = transient.arguments
    for name, parameter in attributes["_parameters"].items():
        yield prefix + name, parameter
    for name, buffer in attributes["_buffers"].items():
        yield prefix + name, None if name in transient else buffer
    for name, child in attributes["_modules"].items():
        if is_module(child):
            yield prefix + name, None
            yield from _walk(child.state, f"{prefix}{name}.")
        else:
            yield prefix + name, child

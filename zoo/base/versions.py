"""The versions of stored formats. A file is written with the lowest that can hold it.

So an older twinzoo opens every file that it can compute, and says "upgrade" to the others. What version 1 lacked says
so itself: a class by its `SINCE_VERSION`, and a field by being an `added_field`.
"""

from typing import Any

import attrs

from zoo.base.errors import ZooError

_SINCE = "since_version"


def added_field(*, version: int, default: Any, validator: Any = None, converter: Any = None) -> Any:
    """An attrs field that is new in this version. At its default it is not stored, and needs no newer version."""
    return attrs.field(default=default, validator=validator, converter=converter, metadata={_SINCE: version})


def added_fields(cls: type) -> list[str]:
    return [field.name for field in attrs.fields(cls) if _SINCE in field.metadata]


def lowest_version(value: object) -> int:
    """The lowest version that can hold a record, with all the records inside it."""
    if isinstance(value, tuple | list):
        return max(map(lowest_version, value), default=1)
    if isinstance(value, dict):
        return lowest_version(list(value.values()))
    cls = type(value)
    if not attrs.has(cls):
        return 1
    versions = [getattr(value, "SINCE_VERSION", 1)]
    for field in attrs.fields(cls):
        member = getattr(value, field.name)
        versions.append(lowest_version(member))
        if _SINCE in field.metadata and member != field.default:
            versions.append(field.metadata[_SINCE])
    return max(versions)


def check_version(version: object, where: str, newest: int) -> None:
    if not isinstance(version, int) or version < 1:
        raise ZooError(f"{where} has the format version {version!r:.20}, not a number such as 1. Correct it.")
    if version > newest:
        raise ZooError(f"{where} has format version {version}, and this twinzoo reads up to {newest}. Upgrade.")

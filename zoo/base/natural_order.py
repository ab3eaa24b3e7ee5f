"""Sorting names as people do."""

import re

_NUMBER = re.compile(r"\d+")
_DIGITS = 20  # more than any counter or id has


def natural_key(name: str) -> str:
    """A key under which `block2` sorts before `block10`."""
    return _NUMBER.sub(lambda number: number[0].zfill(_DIGITS), name)

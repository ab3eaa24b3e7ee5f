"""What names say about the order of layers."""

import itertools
import re

# A number, with the letter that some schemes put after it: res4b1.
_COUNTER = re.compile(r"(\d{1,9})([a-z](?![a-z]))?")


def natural_key(name: str) -> list[tuple[str, list[tuple[int, str]]]]:
    """The words and counters of each part of a path. `block2` sorts before `block10`, and `conv` before `conv_1`."""
    return [
        (
            _COUNTER.sub("", part).replace("_", "").replace("-", ""),
            [(int(n), letter) for n, letter in _COUNTER.findall(part)],
        )
        for part in re.split(r"[/.\\]", name.lower())
    ]


def counted(names: list[str]) -> list[str] | None:
    """The names in order, if counters alone decide it. Words, as in `left` and `right`, decide nothing."""
    names = sorted(names, key=natural_key)
    for first, second in itertools.pairwise(map(natural_key, names)):
        parting = next(((a, b) for a, b in zip(first, second, strict=False) if a != b), None)
        if parting is None or parting[0][0] != parting[1][0]:
            return None
    return names


def is_deliberate(names: list[str]) -> bool:
    """A dict keeps the order in which its layers were made, unless it was sorted or hashed on the way."""
    scopes = [scope for scope, _ in itertools.groupby(re.sub(r"[/.][^/.]*$", "", name) for name in names)]
    return len(set(scopes)) == len(scopes) and scopes != sorted(scopes) and names != sorted(names)

"""What names say about the order of layers."""

import itertools
import re
from typing import NamedTuple

# A number, with the letter that some schemes put after it: res4b1.
_COUNTER = re.compile(r"(\d{1,9})([a-z](?![a-z]))?")


class NamePart(NamedTuple):
    """What lies between two separators of a name."""

    words: str
    counters: list[tuple[int, str]]


def parse_counters(name: str) -> list[NamePart]:
    """As a sort key, it puts `block2` before `block10`, and `conv/kernel` before `conv_1/kernel`."""
    parts = []
    for text in re.split(r"[/.\\]", name.lower()):
        words = _COUNTER.sub("", text).replace("_", "").replace("-", "")
        counters = [(int(number), letter) for number, letter in _COUNTER.findall(text)]
        parts.append(NamePart(words, counters))
    return parts


def sort_by_counters(names: list[str]) -> list[str] | None:
    """The names in order, if counters alone decide it. Words, as in `left` and `right`, decide nothing."""
    names = sorted(names, key=parse_counters)
    neighbours = itertools.pairwise(map(parse_counters, names))
    return names if all(_diverge_at_a_counter(first, second) for first, second in neighbours) else None


def _diverge_at_a_counter(first: list[NamePart], second: list[NamePart]) -> bool:
    for left, right in zip(first, second, strict=False):
        if left != right:
            return left.words == right.words
    return False


def is_deliberate(names: list[str]) -> bool:
    """A dict keeps the order in which its layers were made, unless it was sorted or hashed on the way."""
    scope_of_names = (re.sub(r"[/.][^/.]*$", "", name) for name in names)
    scopes = [scope for scope, _ in itertools.groupby(scope_of_names)]
    scopes_stay_together = len(set(scopes)) == len(scopes)
    return scopes_stay_together and scopes != sorted(scopes) and names != sorted(names)

"""What a data set states about the values in its masks."""

import re

from attrs import field, frozen

from zoo.data.labels import simplify_name

BACKGROUND = "background"
_VOID = re.compile(r"void|un ?label+ed|ignored?|undefined|not label+ed")


@frozen(eq=False)
class ClassTable:
    """`names` are by id, and `colours` gives the id of each colour's value.

    Unless it `states_ids`, they are only the places in a list. Where it `is_exact`, we drew the masks from it.
    """

    origin: str
    names: dict[int, str]
    colours: dict[int, int] = field(factory=dict)
    states_ids: bool = field(default=False, kw_only=True)
    is_exact: bool = field(default=False, kw_only=True)

    @property
    def has_background(self) -> bool:
        return any(map(is_background, self.names.values()))


def is_background(name: str) -> bool:
    return simplify_name(name) in (BACKGROUND, "bg")


def is_void(name: str) -> bool:
    return bool(_VOID.fullmatch(simplify_name(name)))

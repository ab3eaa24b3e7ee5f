"""What the user can say about how a data set is to be read."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError, unknown
from zoo.base.schema import within

MAX_BAD_RECORDS = 5  # that a split may skip, unless the user says otherwise

Question = Literal["unit", "frame", "long_lines"]
# What can be in doubt about a box, and the answers that `boxes` takes.
_ANSWERS: dict[Question, tuple[str, str]] = {
    "unit": ("pixels", "fractions"),
    "frame": ("upright", "stored"),
    "long_lines": ("polygon", "box"),
}


@frozen(kw_only=True)
class ReadOptions:
    """`reader` chooses among layouts, and `boxes` among the ways to read a box. None leaves it to the evidence.

    `ignore` is the value in masks that marks pixels without a class.
    """

    reader: str | None = None
    boxes: str | None = None
    ignore: int | None = field(default=None, validator=within(0, 2**16 - 1))
    max_bad_records: int = field(default=MAX_BAD_RECORDS, validator=within(0))

    def __attrs_post_init__(self) -> None:
        known = [answer for answers in _ANSWERS.values() for answer in answers]
        for word in self._box_words() - set(known):
            raise unknown("way to read boxes", word, known)
        for first, second in _ANSWERS.values():
            if {first, second} <= self._box_words():
                raise ZooError(f"boxes has both {first} and {second}. Give one of them.")

    def box_answer(self, question: Question) -> str | None:
        return next((answer for answer in _ANSWERS[question] if answer in self._box_words()), None)

    def _box_words(self) -> set[str]:
        return set((self.boxes or "").lower().replace(",", " ").split())


BY_EVIDENCE = ReadOptions()

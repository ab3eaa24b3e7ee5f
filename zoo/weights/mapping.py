"""The record of where each tensor went, which `zoo convert` shows."""

from attrs import frozen


@frozen
class Row:
    """One tensor's way from the source to the result.

    Attributes:
        source: Its name in the source; None if it was made up.
        target: Its name in the result; None if it was left out.
        shape: Its shape.
        note: What was done to it, or why.
    """

    source: str | None
    target: str | None
    shape: tuple[int, ...] | None = None
    note: str = ""


def left_out_rows(reasons: dict[str, str]) -> list[Row]:
    return [Row(name, None, None, reason) for name, reason in reasons.items()]

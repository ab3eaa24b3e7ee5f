"""The record of where each tensor went, which `zoo convert` shows."""

from attrs import frozen


@frozen
class Row:
    """One tensor's way. It has no source if it was made up, and no target if it was left out."""

    source: str | None
    target: str | None
    shape: tuple[int, ...] | None = None
    note: str = ""


def left_out_rows(reasons: dict[str, str]) -> list[Row]:
    return [Row(name, None, None, reason) for name, reason in reasons.items()]

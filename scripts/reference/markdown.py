"""Markdown that reads the same as a plain file and on the site."""

import json
import re
from collections.abc import Iterable, Sequence

from zoo.base import schema


def format_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_format_cell, row))} |" for row in (titles, *rows)]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:]])


def _format_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def format_prose(text: str) -> str:
    """Of a docstring or a help text, where a star or an underscore outside backticks is no emphasis."""
    return re.sub(r"(`[^`]*`)|([*<]|(?<!\w)_)", lambda match: match[1] or "\\" + match[2], text)


def format_value(value: object) -> str:
    """As it would be written in YAML."""
    plain = schema.unstructure(value)
    return plain if isinstance(plain, str) else json.dumps(plain)

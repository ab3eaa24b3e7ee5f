"""Printing. Labels and file names are the user's text, so no control character in them reaches the terminal."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from zoo.base.tables import format_table


def printable(text: object, keep: str = "") -> str:
    """The text, with escapes for what the terminal cannot or should not show. The characters in `keep` stay."""
    shown = "".join(char if char.isprintable() or char in keep else _escape(char) for char in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def _escape(char: str) -> str:
    return char.encode("unicode_escape").decode("ascii")


def format_shape(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def say(text: object = "") -> None:
    click.echo(printable(text))


def complain(message: str) -> None:
    click.echo("error: " + printable(message, keep="\n"), err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[str] = ()) -> None:
    titles = [printable(title) for title in header]
    cells = [[printable(cell) for cell in row] for row in rows]
    right_titles = [printable(title) for title in right]
    for line in format_table(titles, cells, right_titles):
        click.echo(line)


def print_json(document: object) -> None:
    click.echo(json.dumps(_null_non_finite(document), indent=2))


def print_json_list(items: Iterable[object]) -> None:
    """One JSON array, written as its items come. It is closed even if they fail, unless none came."""
    count = 0
    try:
        for count, item in enumerate(items, 1):
            separator = "[\n" if count == 1 else ",\n"
            click.echo(separator + json.dumps(_null_non_finite(item)), nl=False)
    finally:
        if count:
            click.echo("\n]")
    if not count:
        click.echo("[]")


def _null_non_finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _null_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_null_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

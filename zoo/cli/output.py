"""Printing. Labels and file names are the user's text, so no control character in them reaches the terminal."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from zoo.base.tables import format_table


def printable(text: object, keep: str = "") -> str:
    shown = "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object = "") -> None:
    click.echo(printable(text))


def complain(message: str) -> None:
    click.echo("error: " + printable(message, keep="\n"), err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[str] = ()) -> None:
    for line in format_table(
        list(map(printable, header)), ([printable(cell) for cell in row] for row in rows), list(map(printable, right))
    ):
        click.echo(line)


def print_json(document: object) -> None:
    click.echo(json.dumps(_finite(document), indent=2))


def print_json_list(items: Iterable[object]) -> None:
    """One JSON array, written as its items come. It is closed even if they fail, unless none came."""
    count = 0
    try:
        for count, item in enumerate(items, 1):
            click.echo(("[\n" if count == 1 else ",\n") + json.dumps(_finite(item)), nl=False)
    finally:
        if count:
            click.echo("\n]")
    if not count:
        click.echo("[]")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

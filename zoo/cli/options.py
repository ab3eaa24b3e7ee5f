"""The options that several commands share."""

from typing import Any

import click

from zoo.errors import ZooError
from zoo.text import parse_yaml


def _fields(_context: object, _option: object, assignments: tuple[str, ...]) -> dict[str, Any]:
    fields = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise ZooError(f"--set {assignment!r} needs the form field=value, such as num_classes=10.")
        fields[name.strip()] = parse_yaml(value, f"--set {name}")
    return fields


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
backend = click.option("--backend", metavar="tf|paddle", help="May be left out when only one is installed.")
fields = click.option(
    "--set", "fields", multiple=True, metavar="FIELD=VALUE", callback=_fields, help="Set a field; the value is YAML."
)

from typing import Any

import click
from attrs import asdict

from zoo.base.errors import CheckFailed
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.inference.verify import verify


@click.command("verify")
@click.argument("model")
@options.fields
@options.as_json
def command(model: str, fields: dict[str, Any], as_json: bool) -> None:
    """Check that both backends and layouts agree, and name the first layer that differs."""
    report = options.call(verify, model, fields=fields)
    if as_json:
        print_json(asdict(report))
    else:
        say(f"{report.model}, every layer against {report.reference}")
        rows = [
            [each.backend, each.data_format, f"{each.difference:.1e}", each.first_different_layer or "none"]
            for each in report.comparisons
        ]
        print_table(["backend", "layout", "difference", "first layer that differs"], rows)
    for each in report.comparisons:
        if each.first_different_layer:
            pair = f"{each.backend} {each.data_format} and {report.reference}"
            raise CheckFailed(f"{pair} differ, first at layer {each.first_different_layer}.")

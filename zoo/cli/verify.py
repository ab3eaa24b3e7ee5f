"""`zoo verify`: check that the backends and layouts compute the same."""

from typing import Any

import click
from attrs import asdict

from zoo.base.errors import CheckFailed
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.inference.verify import Comparison, verify


@click.command("verify")
@click.argument("model")
@options.stated
@options.fields
@options.as_json
def command(model: str, stated: dict[str, Any], fields: dict[str, Any], as_json: bool) -> None:
    """Check that both backends and layouts agree, and name the first layer that differs."""
    report = options.call(verify, model, fields=fields | stated)
    if as_json:
        print_json(asdict(report))
    else:
        say(f"{report.model}, every layer against {report.reference}")
        rows = [_format_row(comparison) for comparison in report.comparisons]
        print_table(["backend", "layout", "difference", "first layer that differs"], rows)
    for comparison in report.comparisons:
        if comparison.first_different_layer:
            pair = f"{comparison.backend} {comparison.data_format} and {report.reference}"
            raise CheckFailed(f"{pair} differ, first at layer {comparison.first_different_layer}.")


def _format_row(comparison: Comparison) -> list[str]:
    layer = comparison.first_different_layer or "none"
    return [comparison.backend, comparison.data_format, f"{comparison.difference:.1e}", layer]

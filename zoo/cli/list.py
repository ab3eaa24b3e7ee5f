"""`zoo list`: the registered models."""

import logging

import click

from zoo import api, registry
from zoo.base.errors import suggest
from zoo.cli import options
from zoo.cli.output import format_shape, print_json, print_table
from zoo.weights import catalog

log = logging.getLogger(__name__)


@click.command("list")
@click.argument("pattern", default="*")
@click.option("--pretrained", is_flag=True, help="Only models that have weights.")
@options.as_json
def command(pattern: str, pretrained: bool, as_json: bool) -> None:
    """List the models whose names match PATTERN, such as 'resnet*'."""
    names = registry.list_models(pattern, pretrained)
    if not names:
        advice = suggest(pattern, registry.list_models(pretrained=pretrained))
        log.warning("no model matches %r. %s", pattern, advice)
    if as_json:
        print_json(names)
    elif names:
        header = ["model", "input", "parameters", "GMACs", "weights"]
        print_table(header, map(_format_row, names), right=["parameters", "GMACs"])


def _format_row(name: str) -> list[str]:
    if registry.find(name).family is None:
        return [name, "", "", "", "hand-written"]
    spec = api.describe(name)
    size = format_shape(spec.input_size)
    return [name, size, f"{spec.num_params:,}", f"{spec.macs / 1e9:.2f}", " ".join(catalog.releases(name))]

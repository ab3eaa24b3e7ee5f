from typing import Any

import click

from zoo.base import schema
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import parse_model
from zoo.loading.request import make_request
from zoo.loading.resolve import assemble
from zoo.loading.sources import read
from zoo.weights import catalog


@click.command("show")
@click.argument("model")
@options.fields
@options.as_json
def command(model: str, fields: dict[str, Any], as_json: bool) -> None:
    """Show a model's layers, cost, preprocessing and published weights; or the tensors of any file of weights."""
    request = make_request(parse_model(model), "none", fields)
    contents = read(request)
    checkpoint = contents.weights
    if checkpoint is None:
        spec = assemble(request, contents).spec
        _show_model(spec, catalog.releases(spec.name), {}, as_json)
        return
    tensors = [
        {"name": name, "shape": array.shape, "dtype": array.dtype.name} for name, array in checkpoint.tensors.items()
    ]
    listing = {"format": checkpoint.format, "tensors": tensors, "left_out": checkpoint.left_out}
    if not as_json:
        rows = [[name, "x".join(map(str, array.shape)), array.dtype.name] for name, array in checkpoint.tensors.items()]
        print_table(
            ["tensor", "shape", "dtype"], rows + [[name, "", f"({why})"] for name, why in checkpoint.left_out.items()]
        )
        say(f"{checkpoint.format}: {len(tensors)} tensors, and {len(checkpoint.left_out)} other entries")
    if checkpoint.spec is not None or fields:
        _show_model(assemble(request, contents).spec, {}, listing, as_json)
    elif as_json:
        print_json(listing)


def _show_model(spec: ModelSpec, releases: dict[str, catalog.Release], listing: dict[str, Any], as_json: bool) -> None:
    facts = {
        "name": spec.name,
        "task": type(spec.task).__name__.lower(),
        "input_size": spec.input_size,
        "in_channels": spec.in_channels,
        "num_classes": spec.num_classes,
        "num_params": spec.num_params,
        "macs": spec.macs,
        "preprocessing": schema.unstructure(spec.preprocessing),
    }
    if as_json:
        graph = spec.graph
        layers = [
            {"name": node.name, "op": type(node.op).__name__, "shape": graph.shapes[node.name]} for node in graph.nodes
        ]
        weights = {tag: schema.unstructure(release) for tag, release in releases.items()}
        print_json(facts | {"labels": spec.labels, "layers": layers, "weights": weights} | listing)
        return
    for line in spec.summary().splitlines():
        say(line)
    say()
    say(f"task: {facts['task']}, {spec.num_classes} classes")
    say("preprocessing: " + ", ".join(f"{key} {value}" for key, value in facts["preprocessing"].items()))
    if releases:
        say()
        rows = [[tag, each.top1 or "", each.license, each.checked, each.source] for tag, each in releases.items()]
        print_table(["weights", "top-1", "licence", "checked", "source"], rows)

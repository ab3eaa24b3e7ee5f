from typing import Any

import click

from zoo import api, assembly, schema
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.weights import catalog


@click.command("show")
@click.argument("model")
@options.fields
@options.as_json
def command(model: str, fields: dict[str, Any], as_json: bool) -> None:
    """Show a model's layers, cost, preprocessing and published weights."""
    spec = api.describe(model, **fields)
    releases = {} if assembly.is_file(model) else catalog.releases(spec.name)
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
        print_json(facts | {"labels": spec.labels, "layers": layers, "weights": weights})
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

"""`zoo show`: what a model is made of, or what a file of weights holds."""

from typing import Any

import click

from zoo.base import schema
from zoo.cli import options
from zoo.cli.output import format_shape, print_json, print_table, say
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import parse_model
from zoo.loading.request import make_request
from zoo.loading.resolve import assemble
from zoo.loading.sources import read
from zoo.weights import catalog
from zoo.weights.checkpoint import Checkpoint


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
        releases = catalog.releases(spec.name)
        if as_json:
            print_json(_model_to_json(spec, releases))
        else:
            _print_model(spec, releases)
        return
    has_model = checkpoint.spec is not None or bool(fields)
    if as_json:
        document = _model_to_json(assemble(request, contents).spec, releases={}) if has_model else {}
        print_json(document | _checkpoint_to_json(checkpoint))
    else:
        _print_checkpoint(checkpoint)
        if has_model:
            _print_model(assemble(request, contents).spec, releases={})


def _checkpoint_to_json(checkpoint: Checkpoint) -> dict[str, Any]:
    tensors = [
        {"name": name, "shape": array.shape, "dtype": array.dtype.name} for name, array in checkpoint.tensors.items()
    ]
    return {"format": checkpoint.format, "tensors": tensors, "left_out": checkpoint.left_out}


def _print_checkpoint(checkpoint: Checkpoint) -> None:
    rows = [[name, format_shape(array.shape), array.dtype.name] for name, array in checkpoint.tensors.items()]
    rows += [[name, "", f"({reason})"] for name, reason in checkpoint.left_out.items()]
    print_table(["tensor", "shape", "dtype"], rows)
    say(f"{checkpoint.format}: {len(checkpoint.tensors)} tensors, and {len(checkpoint.left_out)} other entries")


def _model_to_json(spec: ModelSpec, releases: dict[str, catalog.Release]) -> dict[str, Any]:
    graph = spec.graph
    layers = [
        {"name": node.name, "op": type(node.op).__name__, "shape": graph.shapes[node.name]} for node in graph.nodes
    ]
    return {
        "name": spec.name,
        "task": _name_task(spec),
        "input_size": spec.input_size,
        "in_channels": spec.in_channels,
        "num_classes": spec.num_classes,
        "num_params": spec.num_params,
        "macs": spec.macs,
        "preprocessing": schema.unstructure(spec.preprocessing),
        "labels": spec.labels,
        "layers": layers,
        "weights": {tag: schema.unstructure(release) for tag, release in releases.items()},
    }


def _print_model(spec: ModelSpec, releases: dict[str, catalog.Release]) -> None:
    for line in spec.summary().splitlines():
        say(line)
    say()
    say(f"task: {_name_task(spec)}, {spec.num_classes} classes")
    preprocessing = schema.unstructure(spec.preprocessing)
    say("preprocessing: " + ", ".join(f"{name} {value}" for name, value in preprocessing.items()))
    if releases:
        say()
        rows = [
            [tag, release.top1 or "", release.license, release.checked, release.source]
            for tag, release in releases.items()
        ]
        print_table(["weights", "top-1", "licence", "checked", "source"], rows)


def _name_task(spec: ModelSpec) -> str:
    return type(spec.task).__name__.lower()

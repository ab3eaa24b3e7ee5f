"""`zoo show`: what a model is made of, or what a file of weights holds."""

import logging
from typing import Any

import click
from attrs import evolve

from zoo.base import schema
from zoo.base.errors import ZooError, abridge
from zoo.cli import options
from zoo.cli.output import format_shape, print_json, print_table, say
from zoo.graph.spec import Default, ModelSpec
from zoo.loading.defaults import find_defaults
from zoo.loading.diagnose import find_non_finite
from zoo.loading.reference import parse_model
from zoo.loading.request import make_request
from zoo.loading.resolve import assemble
from zoo.loading.sources import read
from zoo.tasks import lookup as tasks
from zoo.weights import catalog
from zoo.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


@click.command("show")
@click.argument("model")
@options.stated
@options.fields
@options.as_json
def command(model: str, stated: dict[str, Any], fields: dict[str, Any], as_json: bool) -> None:
    """Show a model's layers, cost, preprocessing and published weights; or the tensors of any file of weights."""
    request = make_request(parse_model(model), "none", fields | stated)
    contents = read(request)
    checkpoint = contents.weights
    loaded = None
    if checkpoint is None or checkpoint.spec or fields or stated:
        loaded = assemble(request, contents)
    elif checkpoint.foreign:
        try:
            loaded = assemble(request, contents)
        except ZooError as error:  # its tensors can still be listed
            checkpoint = evolve(checkpoint, obstacle=str(error))
    spec = loaded.spec if loaded else None
    releases = catalog.releases(spec.name) if spec and checkpoint is None else {}
    defaults = find_defaults(request, contents, spec) if spec else {}
    for note in loaded.lifted.notes if loaded and loaded.lifted else ():
        log.warning("%s: %s", model, note)
    if as_json:
        document = _model_to_json(spec, releases) | {"defaults": list(defaults)} if spec else {}
        print_json(document | (_checkpoint_to_json(checkpoint) if checkpoint else {}))
        return
    if checkpoint:
        _print_checkpoint(checkpoint)
    if spec:
        _print_model(spec, releases, defaults)


def _checkpoint_to_json(checkpoint: Checkpoint) -> dict[str, Any]:
    tensors = [
        {"name": name, "shape": array.shape, "dtype": array.dtype.name} for name, array in checkpoint.tensors.items()
    ]
    not_finite = find_non_finite(checkpoint.tensors)
    facts = {"format": checkpoint.format, "tensors": tensors, "left_out": checkpoint.left_out, "not_finite": not_finite}
    if int8 := checkpoint.int8:
        facts["int8"] = {"float_layers": int8.float_layers, "fidelity": schema.unstructure(int8.fidelity)}
    return facts | {"no_model": checkpoint.obstacle} if checkpoint.obstacle else facts


def _print_checkpoint(checkpoint: Checkpoint) -> None:
    rows = [[name, format_shape(array.shape), array.dtype.name] for name, array in checkpoint.tensors.items()]
    rows += [[name, "", f"({reason})"] for name, reason in checkpoint.left_out.items()]
    print_table(["tensor", "shape", "dtype"], rows)
    say(f"{checkpoint.format}: {len(checkpoint.tensors)} tensors, and {len(checkpoint.left_out)} other entries")
    if not_finite := find_non_finite(checkpoint.tensors):
        say(f"not finite: {abridge(f'{fault} in {name}' for name, fault in not_finite.items())}")
    if int8 := checkpoint.int8:
        floats = ", ".join(int8.float_layers) or "none"
        say(f"int8: {len(int8.rounding.steps)} layers, whose kernels open as float32. Kept in float32: {floats}")
    if checkpoint.obstacle:
        say(f"no model: {checkpoint.obstacle}")


def _model_to_json(spec: ModelSpec, releases: dict[str, catalog.Release]) -> dict[str, Any]:
    graph = spec.graph
    layers = [
        {"name": node.name, "op": type(node.op).__name__, "shape": graph.shapes[node.name]} for node in graph.nodes
    ]
    return {
        "name": spec.name,
        "task": tasks.name_of(spec),
        "input_size": spec.input_size,
        "in_channels": spec.in_channels,
        "num_classes": spec.num_classes,
        "num_params": spec.num_params,
        "macs": spec.macs,
        "preprocessing": schema.unstructure(spec.preprocessing),
        "labels": spec.labels,
        "layers": layers,
        "features": [schema.unstructure(feature) for feature in spec.feature_info],
        "weights": {tag: schema.unstructure(release) for tag, release in releases.items()},
    }


def _print_model(spec: ModelSpec, releases: dict[str, catalog.Release], defaults: dict[Default, str]) -> None:
    for line in spec.summary().splitlines():
        say(line)
    if features := spec.feature_info:
        say()
        maps = [[index, info.layer, info.channels, info.stride or ""] for index, info in enumerate(features)]
        print_table(["feature", "layer", "channels", "stride"], maps)
    say()
    say(f"task: {_describe_task(spec)}")
    preprocessing = schema.unstructure(spec.preprocessing)
    say("preprocessing: " + ", ".join(f"{name} {value}" for name, value in preprocessing.items()))
    for note in defaults.values():
        say(f"note: {note}.")
    if releases:
        say()
        rows = [
            [tag, release.top1 or "", release.license, release.checked, release.source]
            for tag, release in releases.items()
        ]
        print_table(["weights", "top-1", "licence", "checked", "source"], rows)


def _describe_task(spec: ModelSpec) -> str:
    if not tasks.has_task(spec):
        return "none; raw outputs"
    size = f"{spec.num_classes} classes" if spec.num_classes else f"{spec.graph.output_types[0].channels} numbers"
    return f"{tasks.name_of(spec)}, {size}"

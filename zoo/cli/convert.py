"""`zoo convert`: write a model's weights in another format, and print how its tensors were matched."""

from typing import Any

import click
from attrs import asdict

from zoo.base import schema
from zoo.cli import options
from zoo.cli.output import format_shape, print_json, print_table, say
from zoo.conversion.convert import Conversion, convert
from zoo.files.text import read_yaml
from zoo.weights.checkpoint import OPTIMIZER_STATE
from zoo.weights.matching.overrides import Overrides


@click.command("convert")
@click.argument("source")
@click.argument("target")
@click.option("--model", help="A name, saved file or Darknet cfg. A file that holds its model needs none.")
@options.fields
@click.option("--map", "map_file", metavar="FILE", help="YAML that overrides the matching.")
@click.option("--ema", is_flag=True, help="Take the moving averages of the weights.")
@options.stated
@click.option(
    "--dtype",
    "--precision",
    metavar="float16|bfloat16|float32|int8",
    help="That of the weights in a .safetensors file.",
)
@options.calibrate
@click.option("--dry-run", is_flag=True, help="Print the mapping and write nothing.")
@options.as_json
def command(
    source: str,
    target: str,
    model: str | None,
    fields: dict[str, Any],
    map_file: str | None,
    ema: bool,
    stated: dict[str, Any],
    dtype: str | None,
    calibrate: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Convert weights, or a whole ONNX, Paddle or Keras model, which is checked against the original.

    TARGET ends in .safetensors, .keras, .pdparams, .tar, .tar.gz, .weights or .npz. A folder that exists, or a name
    that ends in /, becomes a repository for the hub, with a model card.
    """
    overrides = _read_overrides(map_file) if map_file else {}
    conversion = options.call(
        convert,
        source,
        target,
        model=model,
        fields=fields,
        ema=ema,
        dtype=dtype,
        calibrate=calibrate,
        dry_run=dry_run,
        **stated,
        **overrides,
    )
    if as_json:
        print_json(asdict(conversion))
    else:
        _print_conversion(conversion)


def _read_overrides(map_file: str) -> Any:
    """The file's keys as arguments of `convert`. They are checked here, so that an error names the file."""
    return schema.unstructure(schema.structure(read_yaml(map_file), Overrides, map_file))


def _print_conversion(conversion: Conversion) -> None:
    rows = [
        [row.source or "", row.target or "(left out)", format_shape(row.shape or ()), row.note]
        for row in conversion.mapping
        if row.note != OPTIMIZER_STATE
    ]
    optimizer_tensors = len(conversion.mapping) - len(rows)
    if optimizer_tensors:
        rows.append([f"({optimizer_tensors} more)", "(left out)", "", OPTIMIZER_STATE])
    print_table(["source", "target", "shape", "note"], rows)
    if conversion.difference is not None:
        say(f"largest difference from the original: {conversion.difference:.1e} of the largest output")
    if conversion.unchecked:
        say(f"unchecked, because {conversion.unchecked}")
    if conversion.agreement is not None:
        say(f"agreement with float32 on held-out calibration images: {conversion.agreement:.1%}")
    verb = "wrote" if conversion.written else "would write"
    say(f"{verb} {conversion.target} ({conversion.target_format})")

"""`zoo convert`: write a model's weights in another format, and print how its tensors were matched."""

from fractions import Fraction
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


def _parse_fraction(text: str) -> float:
    """Fraction itself takes no decimals around a slash, as in 1/127.5."""
    numerator, denominator = text.split("/") if "/" in text else (text, "1")
    return float(Fraction(numerator) / Fraction(denominator))


def _parse_numbers(_context: object, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        numbers = [_parse_fraction(part) for part in text.split(",")]
    except (ValueError, ZeroDivisionError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a number such as 0.5 or 1/255, or a list such as 1,2,3.") from None
    return numbers[0] if option.name == "scale" and len(numbers) == 1 else numbers


@click.command("convert")
@click.argument("source")
@click.argument("target")
@click.option("--model", help="A name, saved file or Darknet cfg. A whole Keras model, or a file of ours, needs none.")
@options.fields
@click.option("--map", "map_file", metavar="FILE", help="YAML that overrides the matching.")
@click.option("--ema", is_flag=True, help="Take the moving averages of the weights.")
@click.option(
    "--task", metavar="classification|regression", help="What the outputs mean, where the model does not tell."
)
@click.option("--labels", metavar="FILE", help="The class names, one a line.")
@click.option("--scale", callback=_parse_numbers, metavar="X", help="The input is (pixel * scale - mean) / std.")
@click.option("--mean", callback=_parse_numbers, metavar="X,X,X")
@click.option("--std", callback=_parse_numbers, metavar="X,X,X")
@click.option("--channel-order", metavar="rgb|bgr")
@click.option("--resize", metavar="crop|stretch|letterbox")
@click.option("--crop-fraction", type=float)
@click.option("--interpolation", metavar="nearest|bilinear|bicubic")
@click.option("--antialias/--no-antialias", default=None)
@click.option(
    "--dtype", "--precision", metavar="float16|bfloat16|float32", help="Of the weights in a .safetensors file."
)
@click.option("--dry-run", is_flag=True, help="Print the mapping and write nothing.")
@options.as_json
def command(
    source: str,
    target: str,
    model: str | None,
    fields: dict[str, Any],
    map_file: str | None,
    ema: bool,
    task: str | None,
    labels: str | None,
    dtype: str | None,
    dry_run: bool,
    as_json: bool,
    **preprocessing: Any,
) -> None:
    """Convert weights, or a whole Keras model.

    TARGET ends in .safetensors, .keras, .pdparams, .tar, .tar.gz, .weights or .npz.
    """
    overrides = _read_overrides(map_file) if map_file else {}
    given_preprocessing = {name: value for name, value in preprocessing.items() if value is not None}
    conversion = options.call(
        convert,
        source,
        target,
        model=model,
        fields=fields,
        ema=ema,
        task=task,
        labels=labels,
        preprocessing=given_preprocessing or None,
        dtype=dtype,
        dry_run=dry_run,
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
    verb = "wrote" if conversion.written else "would write"
    say(f"{verb} {conversion.target} ({conversion.target_format})")

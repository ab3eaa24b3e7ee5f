from fractions import Fraction
from typing import Any

import click
from attrs import asdict

from zoo.base import schema
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.conversion.convert import convert
from zoo.files.text import read_yaml
from zoo.weights.matching.overrides import Overrides


def _numbers(_context: object, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        numbers = [float(Fraction(part)) for part in text.split(",")]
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
@click.option("--labels", metavar="FILE", help="The class names, one a line.")
@click.option("--scale", callback=_numbers, metavar="X", help="The input is (pixel * scale - mean) / std.")
@click.option("--mean", callback=_numbers, metavar="X,X,X")
@click.option("--std", callback=_numbers, metavar="X,X,X")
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
    labels: str | None,
    dtype: str | None,
    dry_run: bool,
    as_json: bool,
    **preprocessing: Any,
) -> None:
    """Convert weights, or a whole Keras model.

    TARGET ends in .safetensors, .keras, .pdparams, .tar, .tar.gz, .weights or .npz.
    """
    maps = schema.unstructure(schema.structure(read_yaml(map_file), Overrides, map_file)) if map_file else {}
    given = {key: value for key, value in preprocessing.items() if value is not None}
    arguments = {"model": model, "ema": ema, "labels": labels, "preprocessing": given or None, "dry_run": dry_run}
    done = options.call(convert, source, target, fields=fields, dtype=dtype, **arguments, **maps)
    if as_json:
        print_json(asdict(done))
        return
    rows = [
        [row.source or "", row.target or "(left out)", "x".join(map(str, row.shape or ())), row.note]
        for row in done.mapping
        if row.note != "optimizer state"
    ]
    if left_out := len(done.mapping) - len(rows):
        rows.append([f"({left_out} more)", "(left out)", "", "optimizer state"])
    print_table(["source", "target", "shape", "note"], rows)
    if done.difference is not None:
        say(f"largest difference from the original: {done.difference:.1e} of the largest output")
    say(f"{'wrote' if done.written else 'would write'} {done.target} ({done.target_format})")

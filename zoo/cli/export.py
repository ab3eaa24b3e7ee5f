from typing import Any

import click
from attrs import asdict

from zoo.cli import options
from zoo.cli.output import print_json, say
from zoo.exporting.export import export


@click.command("export")
@click.argument("model")
@click.argument("target")
@click.option("--format", metavar="savedmodel|keras|litert|paddle|onnx", help="May be left to TARGET's extension.")
@click.option("--backend", metavar="tf|paddle", help="Runs the model that the export is compared with.")
@click.option("--precision", default="float32", show_default=True, metavar="float32|float16|bfloat16")
@options.data_format
@options.input_size
@click.option("--decode", is_flag=True, help="Have a detector give boxes and scores, not raw maps.")
@options.as_json
def command(model: str, target: str, as_json: bool, **how: Any) -> None:
    """Write a model for use without twinzoo, with labels and preprocessing beside it. It is reloaded and checked."""
    done = export(model, target, **how)
    if as_json:
        print_json(asdict(done))
    else:
        say(f"largest difference from the model on {done.compared_with}: {done.difference:.1e} of the largest output")
        say(f"wrote {done.target} ({done.format}, {done.precision}) and {done.notes}")

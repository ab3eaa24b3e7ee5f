"""`zoo export`: write a model for use without twinzoo."""

from typing import Any

import click
from attrs import asdict

from zoo.cli import options
from zoo.cli.output import print_json, say
from zoo.exporting.export import export


@click.command("export")
@click.argument("model")
@click.argument("target")
@click.option(
    "--format", metavar="savedmodel|keras|litert|paddle|onnx", help="The format. It may be left to TARGET's extension."
)
@click.option("--backend", metavar="tf|paddle", help="Runs the model that the export is compared with.")
@click.option(
    "--precision",
    default="float32",
    show_default=True,
    metavar="float32|float16|bfloat16|int8",
    help="That of the file.",
)
@options.calibrate
@click.option("--raw-pixels", is_flag=True, help="Have the file take uint8 RGB pictures, and scale them itself.")
@options.data_format
@options.stated
@click.option("--decode", is_flag=True, help="Have a detector give boxes and scores, not raw maps.")
@click.option("--nms", is_flag=True, help="Have a detector give its final boxes, scores and classes, and their count.")
@click.option("--top-k", type=click.IntRange(1), help="With --nms, the most boxes for an image.  [default: 100]")
@click.option(
    "--score-threshold", type=click.FloatRange(0, 1), help="With --nms, the least score of a box.  [default: 0.25]"
)
@options.nms_threshold
@options.as_json
def command(model: str, target: str, stated: dict[str, Any], as_json: bool, **settings: Any) -> None:
    """Write a model for use without twinzoo, with labels and preprocessing beside it. It is reloaded and checked."""
    report = export(model, target, **stated, **settings)
    if as_json:
        print_json(asdict(report))
    else:
        difference = f"{report.difference:.1e} of the largest output"
        say(f"largest difference from the model on {report.compared_with}: {difference}")
        if report.agreement is not None:
            say(f"agreement with float32 on held-out calibration images: {report.agreement:.1%}")
        say(f"wrote {report.target} ({report.format}, {report.precision}) and {report.notes}")

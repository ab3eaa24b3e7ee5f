"""The options that several commands share."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from zoo.base.errors import ZooError
from zoo.files.text import parse_yaml

T = TypeVar("T")


def _parse_fields(_context: object, _option: object, assignments: tuple[str, ...]) -> dict[str, Any]:
    fields = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise ZooError(f"--set {assignment!r} needs the form field=value, such as num_classes=10.")
        fields[name.strip()] = parse_yaml(value, f"--set {name}")
    return fields


def _parse_size(_context: object, _option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    size = re.fullmatch(r"(?P<height>\d{1,6})(?:[x,](?P<width>\d{1,6}))?", text)
    if not size:
        raise click.BadParameter(f"{text!r} is not a size such as 416, or 320x480 for the height and width.")
    return int(size["height"]), int(size["width"] or size["height"])


input_size = click.option("--input-size", callback=_parse_size, metavar="N|HxW", help="In place of the model's own.")
data_format = click.option(
    "--data-format", metavar="NCHW|NHWC", help="The default is the framework's or format's habit."
)
precision = click.option(
    "--precision", default="float32", show_default=True, metavar="float32|bfloat16|float16|int8|auto"
)
engine = click.option("--engine", metavar="native|openvino", help="The default is native, and openvino for int8.")
calibrate = click.option("--calibrate", metavar="DIR", help="Typical images, for int8.")
reader = click.option("--reader", metavar="NAME", help="The layout to read, where the data has several.")
boxes = click.option(
    "--boxes", metavar="HOW[,HOW]", help="Where two ways fit: pixels or fractions; upright or stored; polygon or box."
)
max_bad_records = click.option(
    "--max-bad-records",
    type=click.IntRange(0),
    help="Unreadable pictures or TFRecords to skip in a split.  [default: 5]",
)
nms_threshold = click.option(
    "--nms-threshold", type=click.FloatRange(0, 1), help="The most that two boxes of a class overlap.  [default: 0.45]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
backend = click.option("--backend", metavar="tf|paddle", help="May be left out when only one is installed.")
fields = click.option(
    "--set",
    "fields",
    multiple=True,
    metavar="FIELD=VALUE",
    callback=_parse_fields,
    help="Set a field; the value is YAML.",
)


def call(function: Callable[..., T], *arguments: object, fields: dict[str, Any], **keywords: object) -> T:
    """Call the API with `--set` fields among the keywords. They may not stand in for the command's own options."""
    parameters = inspect.signature(function).parameters.values()
    reserved = {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
    if taken := reserved & fields.keys():
        raise ZooError(f"--set {taken.pop()} is not a field of the model. See --help for this command's options.")
    return function(*arguments, **keywords, **fields)

"""The options that several commands share."""

import inspect
import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial, wraps
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from zoo.backends.precision import DEFAULT_PRECISION
from zoo.base.errors import ZooError
from zoo.files.text import parse_yaml
from zoo.loading.request import given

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


def _parse_names(_context: object, _option: object, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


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


def mark_default_precision(context: click.Context, _option: object, text: str) -> str:
    return DEFAULT_PRECISION if context.get_parameter_source("precision") == ParameterSource.DEFAULT else text


_OF_THE_MODEL = {
    "input_size": click.option(
        "--input-size", callback=_parse_size, metavar="N|HxW", help="The input's size, in place of the model's own."
    ),
    "task": click.option("--task", metavar="NAME", help="What the outputs mean, where the model does not tell."),
    "outputs": click.option(
        "--outputs", callback=_parse_names, metavar="NAME[,NAME]", help="Cut the model at these tensors or layers."
    ),
    "labels": click.option("--labels", metavar="FILE", help="The class names, one a line."),
}
_OF_PREPROCESSING = {
    "scale": click.option(
        "--scale", callback=_parse_numbers, metavar="X", help="The input is (pixel * scale - mean) / std."
    ),
    "mean": click.option(
        "--mean", callback=_parse_numbers, metavar="X,X,X", help="One number, or one for each channel."
    ),
    "std": click.option("--std", callback=_parse_numbers, metavar="X,X,X", help="One number, or one for each channel."),
    "channel_order": click.option(
        "--channel-order", metavar="rgb|bgr", help="The order in which the model takes the colours."
    ),
    "resize": click.option(
        "--resize", metavar="crop|stretch|letterbox|keep_aspect", help="How a picture is fitted to the input."
    ),
    "crop_fraction": click.option("--crop-fraction", type=float, help="The share of each side that crop keeps."),
    "interpolation": click.option(
        "--interpolation", metavar="nearest|bilinear|bicubic", help="How a picture is resampled."
    ),
    "antialias": click.option("--antialias/--no-antialias", default=None, help="Whether shrinking averages pixels."),
}


def stated(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that state a model's size, task, outputs, labels and preprocessing.

    The command gets those that were given as `stated`, a dict of the API's keywords.
    """

    @wraps(command)
    def with_stated(**arguments: Any) -> None:
        preprocessing = given(**{name: arguments.pop(name) for name in _OF_PREPROCESSING})
        keywords = given(**{name: arguments.pop(name) for name in _OF_THE_MODEL}, preprocessing=preprocessing or None)
        if twice := keywords.keys() & arguments.get("fields", {}).keys():
            raise ZooError(f"{twice.pop()} is given both by a flag and by --set. Leave out one.")
        command(stated=keywords, **arguments)

    decorated: Callable[..., None] = with_stated
    for option in reversed([*_OF_THE_MODEL.values(), *_OF_PREPROCESSING.values()]):
        decorated = option(decorated)
    return decorated


data_format = click.option(
    "--data-format", metavar="NCHW|NHWC", help="The layout. The default is the framework's or format's habit."
)
precision = click.option(
    "--precision",
    default="float32",
    callback=mark_default_precision,
    metavar="float32|bfloat16|float16|int8|auto",
    help="The arithmetic. The default is float32; for an export or a file in int8, its own.",
)
engine = click.option(
    "--engine",
    metavar="native|openvino|exported",
    help="What runs the model. The default is native, and openvino for int8. exported takes an export as it is.",
)
batch_size = partial(
    click.option, "--batch-size", show_default=True, type=click.IntRange(1), help="The images that run at a time."
)
calibrate = click.option("--calibrate", metavar="DIR", help="Typical images, for int8.")
reader = click.option("--reader", metavar="NAME", help="The layout to read, where the data has several.")
boxes = click.option(
    "--boxes", metavar="HOW[,HOW]", help="Where two ways fit: pixels or fractions; upright or stored; polygon or box."
)
ignore = click.option(
    "--ignore", type=int, metavar="ID", help="The value in masks that marks pixels without a class, as 255 does."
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
backend = click.option(
    "--backend", metavar="tf|paddle", help="The framework. It may be left out when only one is installed."
)
fields = click.option(
    "--set",
    "fields",
    multiple=True,
    metavar="FIELD=VALUE",
    callback=_parse_fields,
    help="Set a field; the value is YAML.",
)


def call(function: Callable[..., T], *arguments: object, fields: dict[str, Any], **keywords: object) -> T:
    """Call the API with `--set` fields among the keywords."""
    check_fields(function, fields)
    return function(*arguments, **keywords, **fields)


def check_fields(function: Callable[..., object], fields: dict[str, Any]) -> None:
    """They may not stand in for the command's own options."""
    parameters = inspect.signature(function).parameters.values()
    reserved = {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
    if taken := reserved & fields.keys():
        raise ZooError(f"--set {taken.pop()} is not a field of the model. See --help for this command's options.")

"""`zoo bench`: time a model, on one backend or on several."""

import json
import logging
import subprocess
from typing import Any

import click
from attrs import asdict

from zoo.backends import lookup as backends
from zoo.backends.precision import CALIBRATED
from zoo.base.errors import NoLoss, ZooError
from zoo.base.interpreter import zoo_command
from zoo.cli import options
from zoo.cli.output import print_json, print_table
from zoo.inference import engines
from zoo.loading.reference import File, parse_model
from zoo.loading.resolve import load_to_run
from zoo.training.bench import MODES, bench
from zoo.weights.formats.safetensors import holds_int8

log = logging.getLogger(__name__)

_TEXT_COLUMNS = ("model", "mode", "backend", "precision", "layout")
_NUMBER_COLUMNS = ("batch", "ms a batch", "median", "images/s", "peak MB")


@click.command("bench")
@click.argument("model")
@click.option(
    "--backend", "backend_lists", multiple=True, metavar="tf|paddle", help="Several, or tf,paddle, give one table."
)
@click.option("--mode", type=click.Choice(MODES), help="What to time. The default is both forward and train.")
@click.option("--forward-only", is_flag=True, help="The same as --mode forward.")
@click.option("--forward-backward-only", is_flag=True, help="The same as --mode train.")
@options.batch_size(default=8)
@click.option(
    "--num-batches",
    default=20,
    show_default=True,
    type=click.IntRange(1),
    help="The batches to time, after 10 of burn-in.",
)
@options.data_format
@options.precision
@options.engine
@click.option("--log-device-placement", is_flag=True, help="Name the device of each layer.")
@options.stated
@options.fields
@options.as_json
def command(
    model: str,
    backend_lists: tuple[str, ...],
    mode: str | None,
    forward_only: bool,
    forward_backward_only: bool,
    stated: dict[str, Any],
    fields: dict[str, Any],
    as_json: bool,
    **settings: Any,
) -> None:
    """Time a model, with random weights unless it is a file or has a tag."""
    mode = _pick_mode(mode, forward_only, forward_backward_only)
    fields |= stated
    names = _split_backends(backend_lists)
    engine, precision = settings["engine"], settings["precision"]
    reference = parse_model(model)
    may_be_int8 = mode in (None, "forward", "predict") and engines.would_run_int8(engine, precision, None)
    if may_be_int8 and isinstance(reference, File) and holds_int8(reference.path) and engine != engines.EXPORTED:
        precision = CALIBRATED
    is_native = engines.pick_engine(engine, precision) == engines.NATIVE
    timings = []
    if len(names) > 1 and is_native:
        chosen = [backends.choose(name) for name in names]  # all first, so that a misspelt one waits for no timing
        for backend in chosen:
            timings += _time_in_subprocess(model, backend, mode, fields, settings)
    else:
        name = names[0] if names else None
        modes = [mode] if mode else _default_modes(name, is_native, precision)
        options.check_fields(bench, fields)
        # For two modes, the model is read once.
        subject, fields = (load_to_run(reference, "random", fields), {}) if len(modes) > 1 else (model, fields)
        for timed_mode in modes:
            try:
                timings.append(asdict(bench(subject, name, mode=timed_mode, **settings, **fields)))
            except NoLoss:
                if mode:
                    raise
                log.warning("only forward is timed, since we have no loss for %s.", model)
    if as_json:
        print_json(timings)
    else:
        print_table([*_TEXT_COLUMNS, *_NUMBER_COLUMNS], map(_format_row, timings), right=_NUMBER_COLUMNS)


def _pick_mode(mode: str | None, forward_only: bool, forward_backward_only: bool) -> str | None:
    modes = [mode] if mode else []
    if forward_only:
        modes.append("forward")
    if forward_backward_only:
        modes.append("train")
    if len(modes) > 1:
        raise ZooError("--mode, --forward-only and --forward-backward-only exclude each other. Give one.")
    return modes[0] if modes else None


def _split_backends(backend_lists: tuple[str, ...]) -> list[str]:
    names = [name for text in backend_lists for name in text.split(",")]
    return list(dict.fromkeys(names))


def _default_modes(backend: str | None, is_native: bool, precision: str) -> list[str]:
    if is_native and precision in ("auto", *backends.load(backend).precisions("train")):
        return ["forward", "train"]
    log.warning("only forward is timed, since training cannot use this engine or precision.")
    return ["forward"]


def _format_row(timing: dict[str, Any]) -> list[object]:
    return [
        *(timing[key] for key in ("model", "mode", "backend", "precision", "data_format", "batch_size")),
        f"{timing['mean_ms']:.1f} ± {timing['std_ms']:.1f}",
        f"{timing['median_ms']:.1f}",
        f"{timing['images_per_second']:.1f}",
        f"{timing['peak_memory_mb']:.0f}" if timing["peak_memory_mb"] else "",
    ]


def _time_in_subprocess(
    model: str, backend: str, mode: str | None, fields: dict[str, Any], settings: dict[str, Any]
) -> Any:
    """In a process of its own, so that one framework's memory and threads do not count against the other."""
    flags = _format_flags(settings | {"mode": mode})
    flags += [f"--set={name}={json.dumps(value)}" for name, value in fields.items()]
    line = zoo_command("bench", f"--backend={backend}", "--json", *flags, "--", model)
    process = subprocess.run(line, stdout=subprocess.PIPE, check=False)
    if process.returncode < 0:
        raise ZooError(
            f"timing {backend} was ended by signal {-process.returncode}. If memory ran out, lower --batch-size."
        )
    if process.returncode:
        raise click.exceptions.Exit(process.returncode)
    return json.loads(process.stdout)


def _format_flags(settings: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value:
            flags.append(f"{flag}={value}")
    return flags

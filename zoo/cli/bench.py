import json
import logging
import subprocess
import sys
from typing import Any

import click
from attrs import asdict

from zoo.backends import lookup as backends
from zoo.base.errors import ZooError
from zoo.cli import options
from zoo.cli.output import print_json, print_table
from zoo.inference import engines
from zoo.training.bench import MODES, bench

log = logging.getLogger(__name__)


@click.command("bench")
@click.argument("model")
@click.option("--backend", "names", multiple=True, metavar="tf|paddle", help="Several, or tf,paddle, give one table.")
@click.option("--mode", type=click.Choice(MODES), help="The default is both forward and train.")
@click.option("--forward-only", is_flag=True, help="The same as --mode forward.")
@click.option("--forward-backward-only", is_flag=True, help="The same as --mode train.")
@click.option("--batch-size", default=8, show_default=True, type=click.IntRange(1))
@click.option("--num-batches", default=20, show_default=True, type=click.IntRange(1), help="After 10 of burn-in.")
@options.data_format
@options.precision
@options.engine
@click.option("--log-device-placement", is_flag=True, help="Name the device of each layer.")
@options.fields
@options.as_json
def command(
    model: str,
    names: tuple[str, ...],
    mode: str | None,
    forward_only: bool,
    forward_backward_only: bool,
    fields: dict[str, Any],
    as_json: bool,
    **how: Any,
) -> None:
    """Time a model, with random weights unless it is a file or has a tag."""
    asked = [mode] * bool(mode) + ["forward"] * forward_only + ["train"] * forward_backward_only
    if len(asked) > 1:
        raise ZooError("--mode, --forward-only and --forward-backward-only exclude each other. Give one.")
    chosen = list(dict.fromkeys(name for each in names for name in each.split(",")))
    native = engines.pick_engine(how["engine"], how["precision"]) == engines.NATIVE
    if len(chosen) > 1 and native:
        rows = [row for name in list(map(backends.choose, chosen)) for row in _apart(model, name, asked, fields, how)]
    else:
        name = next(iter(chosen), None)
        modes = asked or ["forward", "train"]
        if not asked and not (native and how["precision"] in ("auto", *backends.load(name).precisions("train"))):
            log.warning("only forward is timed, since training cannot use this engine or precision.")
            modes = ["forward"]
        rows = [asdict(options.call(bench, model, name, mode=each, fields=fields, **how)) for each in modes]
    if as_json:
        print_json(rows)
        return
    header = ["model", "mode", "backend", "precision", "layout", "batch", "ms a batch", "median", "images/s", "peak MB"]
    print_table(header, map(_cells, rows), right=header[5:])


def _cells(row: dict[str, Any]) -> list[object]:
    return [
        *(row[key] for key in ("model", "mode", "backend", "precision", "data_format", "batch_size")),
        f"{row['mean_ms']:.1f} ± {row['std_ms']:.1f}",
        f"{row['median_ms']:.1f}",
        f"{row['images_per_second']:.1f}",
        f"{row['peak_memory_mb']:.0f}" if row["peak_memory_mb"] else "",
    ]


def _apart(model: str, backend: str, modes: list[Any], fields: dict[str, Any], how: dict[str, Any]) -> Any:
    """In a process of its own, so that one framework's memory and threads do not count against the other."""
    given = {f"--{key.replace('_', '-')}": value for key, value in how.items() if value}
    arguments = [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
    arguments += [f"--mode={each}" for each in modes] + [
        f"--set={key}={json.dumps(each)}" for key, each in fields.items()
    ]
    line = [sys.executable, "-m", "zoo", "bench", f"--backend={backend}", "--json", *arguments, "--", model]
    done = subprocess.run(line, stdout=subprocess.PIPE, check=False)
    if done.returncode < 0:
        raise ZooError(
            f"timing {backend} was ended by signal {-done.returncode}. If memory ran out, lower --batch-size."
        )
    if done.returncode:
        raise click.exceptions.Exit(done.returncode)
    return json.loads(done.stdout)

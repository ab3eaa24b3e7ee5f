"""The entry point: the process's settings, the commands, and errors as exit codes."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

import zoo
from zoo.backends import lookup as backends
from zoo.base import process
from zoo.base.errors import CheckFailed, ZooError
from zoo.cli import bench, convert, data, export, predict, show, train, verify
from zoo.cli import eval as eval_command
from zoo.cli import list as list_command
from zoo.cli.output import complain, printable

_NEVER_ONE_IMAGE_EAGERLY = ("predict", "eval", "train", "bench")
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "GLOG_minloglevel": "2", "GRPC_VERBOSITY": "ERROR", "HF_HUB_VERBOSITY": "error"}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(zoo.__version__, prog_name="twinzoo")
def cli() -> None:
    """Vision models that compute the same on TensorFlow and PaddlePaddle.

    MODEL is a name, name.tag, a saved file, hf:owner/repo, a YAML or Darknet cfg file, or an ONNX, Paddle or Keras
    model to import.

    A mistake exits with 2, and a failed check with 1.
    """


for _module in (list_command, show, predict, verify, convert, data, train, eval_command, export, bench):
    cli.add_command(_module.command)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage(), keep="\n"), err=True)


def run(arguments: list[str] | None = None) -> None:
    """Run one command and exit with its code."""
    with _logging_to_stderr():
        try:
            sys.exit(cli.main(arguments, prog_name="zoo", standalone_mode=False) or 0)
        except click.ClickException as error:
            error.show()
            sys.exit(error.exit_code)
        except click.Abort:  # Ctrl-C
            sys.exit(130)
        except ZooError as error:
            complain(str(error))
            sys.exit(1 if isinstance(error, CheckFailed) else 2)
        except MemoryError:
            complain("out of memory. Choose a smaller model, input size or batch size.")
            sys.exit(2)


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else None
    process.tune_cpu(onednn=command in _NEVER_ONE_IMAGE_EAGERLY)
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or TensorFlow would leave Paddle no room on a card
    if not os.environ.get("ZOO_VERBOSE"):
        _silence_libraries()
    run()


def _silence_libraries() -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    warnings.simplefilter("ignore")
    for name in ("tensorflow", "httpx", "httpx2"):  # Paddle turns the root logger up, and so shows each request
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
    backends.while_importing = process.muffled


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    logger = logging.getLogger("zoo")
    level = logger.level
    propagate = logger.propagate
    handler = _StderrHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate

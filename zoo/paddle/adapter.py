"""This package as a `zoo.backends.lookup.Backend`."""

from zoo.paddle.foreign import read_live
from zoo.paddle.model import build, built_spec, get_weights, relabel, set_weights
from zoo.paddle.runtime import DATA_FORMAT, TITLE, compile, devices, dtypes, inference_precisions, run
from zoo.paddle.step import Trainer, WorkerGroup, precisions

__all__ = [
    "DATA_FORMAT",
    "TITLE",
    "Trainer",
    "WorkerGroup",
    "build",
    "built_spec",
    "compile",
    "devices",
    "dtypes",
    "get_weights",
    "inference_precisions",
    "precisions",
    "read_live",
    "relabel",
    "run",
    "set_weights",
]

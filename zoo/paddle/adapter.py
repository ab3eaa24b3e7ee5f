"""This package as a `zoo.backends.lookup.Backend`."""

from zoo.paddle.foreign import read_live
from zoo.paddle.model import build, get_weights, identity, relabel, set_weights
from zoo.paddle.runtime import DATA_FORMAT, TITLE, compile, devices, dtypes, inference_precisions, run
from zoo.paddle.step import Engine, Team, precisions

__all__ = [
    "DATA_FORMAT",
    "TITLE",
    "Engine",
    "Team",
    "build",
    "compile",
    "devices",
    "dtypes",
    "get_weights",
    "identity",
    "inference_precisions",
    "precisions",
    "read_live",
    "relabel",
    "run",
    "set_weights",
]

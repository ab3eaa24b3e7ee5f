"""This package as a `zoo.backend.Backend`."""

from zoo.paddle.foreign import read_live
from zoo.paddle.model import build, get_weights, identity, relabel, set_weights
from zoo.paddle.runtime import DATA_FORMAT, compile, run
from zoo.paddle.step import Engine, Team, precisions

__all__ = [
    "DATA_FORMAT",
    "Engine",
    "Team",
    "build",
    "compile",
    "get_weights",
    "identity",
    "precisions",
    "read_live",
    "relabel",
    "run",
    "set_weights",
]

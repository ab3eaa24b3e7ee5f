"""This package as a `zoo.backend.Backend`."""

from zoo.paddle.foreign import read_live
from zoo.paddle.model import build, get_weights, identity, relabel, set_weights
from zoo.paddle.runtime import DATA_FORMAT, compile, run

__all__ = ["DATA_FORMAT", "build", "compile", "get_weights", "identity", "read_live", "relabel", "run", "set_weights"]

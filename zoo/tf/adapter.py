"""This package as a `zoo.backends.lookup.Backend`."""

from zoo.tf.carrier import read as identity
from zoo.tf.carrier import relabel
from zoo.tf.foreign import read_live
from zoo.tf.model import build, get_weights, set_weights
from zoo.tf.runtime import DATA_FORMAT, TITLE, compile, devices, dtypes, inference_precisions, run
from zoo.tf.step import Engine, Team, precisions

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

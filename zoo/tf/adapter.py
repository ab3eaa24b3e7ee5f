"""This package as a `zoo.backends.protocol.Backend`."""

from zoo.tf.carrier import read as built_spec
from zoo.tf.carrier import relabel
from zoo.tf.foreign import read_live
from zoo.tf.model import build, get_weights, set_weights
from zoo.tf.runtime import DATA_FORMAT, TITLE, compile, devices, precisions, run
from zoo.tf.trainer import Trainer
from zoo.tf.workers import WorkerGroup

__all__ = [
    "DATA_FORMAT",
    "TITLE",
    "Trainer",
    "WorkerGroup",
    "build",
    "built_spec",
    "compile",
    "devices",
    "get_weights",
    "precisions",
    "read_live",
    "relabel",
    "run",
    "set_weights",
]

"""This package as a `zoo.backends.protocol.Backend`, whose members are the names imported here."""

# ruff: noqa: F401

from zoo.tf import tensor_ops
from zoo.tf.cards import count_cards, name_device
from zoo.tf.carrier import read as built_spec
from zoo.tf.carrier import relabel
from zoo.tf.foreign import read_live
from zoo.tf.model import build, get_weights, set_weights
from zoo.tf.runtime import DATA_FORMAT, TITLE, compile, devices, precisions, run, set_inference_mode, winograd_costs
from zoo.tf.trainer import Trainer
from zoo.tf.workers import WorkerGroup

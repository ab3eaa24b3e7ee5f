"""This package as a `zoo.backends.protocol.Backend`, whose members are the names imported here."""

# ruff: noqa: F401

from zoo.paddle import tensor_ops
from zoo.paddle.cards import count_cards, name_device
from zoo.paddle.foreign import read_live
from zoo.paddle.model import build, built_spec, get_weights, relabel, set_inference_mode, set_weights
from zoo.paddle.runtime import DATA_FORMAT, TITLE, compile, devices, precisions, run, winograd_costs
from zoo.paddle.trainer import Trainer
from zoo.paddle.workers import WorkerGroup

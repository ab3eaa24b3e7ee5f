"""A model file that holds int8: passing that on to a job that computes in it, or saying that the weights are floats."""

import logging

from attrs import evolve

from zoo.graph.int8 import Int8Model
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Loaded
from zoo.loading.request import Request
from zoo.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def with_int8_of(checkpoint: Checkpoint, request: Request, loaded: Loaded) -> Loaded:
    if checkpoint.int8 is None or checkpoint.spec is None:
        return loaded
    if request.keeps_int8 and (fitting := _fit(checkpoint.int8, checkpoint.spec, loaded.spec)):
        return evolve(loaded, int8=fitting)
    cause = ", calibrated for other layers, another size or another scaling" if request.keeps_int8 else ""
    log.warning(
        "%s holds int8%s. Here it opens as float32 weights, which keep the rounding of int8.", checkpoint.origin, cause
    )
    return loaded


def _fit(model: Int8Model, stored: ModelSpec, wanted: ModelSpec) -> Int8Model | None:
    def computation(spec: ModelSpec) -> object:
        how = spec.preprocessing
        return spec.graph.nodes, spec.graph.outputs, spec.in_channels, how.channel_order, how.scale, how.mean, how.std

    return model.at_size(wanted.input_size) if computation(stored) == computation(wanted) else None

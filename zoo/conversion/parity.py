"""Running an imported Keras model beside its original."""

import logging

import numpy as np
from attrs import evolve

from zoo.backends import lookup as backends
from zoo.base.arrays import PARITY, DataFormat, difference, relayout
from zoo.base.errors import CheckFailed, reason
from zoo.data.preprocessing import normalize
from zoo.graph import ops
from zoo.graph.spec import BuiltSpec, FeatureMaps
from zoo.importers.keras.model import is_channels_last
from zoo.loading.resolve import Assembly
from zoo.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


def compare(source: object, checkpoint: Checkpoint, result: Assembly) -> float | None:
    """The largest relative difference on any installed backend, or None if the original cannot be run here.

    Raises CheckFailed where they differ.
    """
    config, spec, graph = checkpoint.keras_config, result.spec, result.spec.graph
    assert config is not None
    if not backends.has_tensorflow():
        log.warning("the result was not compared with %s, because TensorFlow is not installed.", checkpoint.origin)
        return None
    rng, shape = np.random.default_rng(0), (*spec.input_size, spec.in_channels)
    batch = np.stack(
        [normalize(rng.integers(0, 256, shape), spec.preprocessing), rng.standard_normal(shape, np.float32)]
    )
    layout: DataFormat = "NHWC" if is_channels_last(config) else "NCHW"
    files = backends.tensorflow_files("running a Keras model")
    try:
        original = files.run_keras(checkpoint.path or source, config, relayout(batch, "NHWC", layout))
    except Exception as error:  # Keras 3 cannot load some files of Keras 2
        log.warning(
            "the result was not compared with %s, which this Keras cannot run: %s.", checkpoint.origin, reason(error)
        )
        return None
    if len(original) != len(graph.outputs):
        raise CheckFailed(f"{checkpoint.origin} has {len(original)} outputs, and the result {len(graph.outputs)}.")
    # A softmax or sigmoid can hide a large difference or blow up a tiny one, so what it reads is compared in its place.
    names, expected = [], []
    for name, (output, logits) in zip(graph.outputs, original, strict=True):
        squashed = logits is not None and graph[name].op in (ops.Activation("softmax"), ops.Activation("sigmoid"))
        names.append(graph[name].inputs[0] if squashed else name)
        expected.append(output if logits is None else logits)
    traced = evolve(spec, graph=graph.ending_at(names), task=FeatureMaps(), labels=(), label_ids=())
    largest = 0.0
    for backend in map(backends.load, backends.installed()):
        outputs = backend.run(backend.build(BuiltSpec(traced, layout), result.weights), relayout(batch, "NHWC", layout))
        for actual, wanted in zip(outputs, expected, strict=True):
            largest = max(
                largest,
                *map(difference, actual.reshape(wanted.shape) if actual.size == wanted.size else actual, wanted),
            )
    if largest > PARITY:
        raise CheckFailed(
            f"the result differs from {checkpoint.origin} by {largest:.1e} of the largest output, and parity allows "
            f"{PARITY:.0e}. Nothing was written. If you named a model, check its cfg fields."
        )
    return largest

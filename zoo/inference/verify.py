"""Checking, layer by layer, that every backend and layout computes the same numbers."""

import logging
import math
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import frozen

from zoo.backends import lookup as backends
from zoo.backends.eager import eager_runner
from zoo.base.arrays import PARITY, Array, DataFormat
from zoo.base.errors import ZooError
from zoo.base.schema import count
from zoo.graph.adapt import every_layer, with_size
from zoo.graph.agreement import layer_difference, stepped_layers
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.loading.reference import ModelArgument, parse_model
from zoo.loading.resolve import load_to_run

log = logging.getLogger(__name__)

_LAYOUTS: tuple[DataFormat, ...] = ("NHWC", "NCHW")
# Every layer's output is kept, so a model with more values than this for one image runs at half its size if it can.
_MOST_VALUES = 50_000_000


@frozen
class Comparison:
    """One backend and layout against the reference.

    Attributes:
        backend: "tf" or "paddle".
        data_format: "NHWC" or "NCHW".
        difference: The largest relative one of any layer.
        first_different_layer: The first that is out of parity, if any.
    """

    backend: str
    data_format: DataFormat
    difference: float
    first_different_layer: str | None


@frozen
class Verification:
    """What `verify` found.

    Attributes:
        model: The model's name.
        ok: Whether every layer is within parity everywhere.
        reference: The backend and layout that the others were compared with.
        comparisons: One for each of the others.
    """

    model: str
    ok: bool
    reference: str
    comparisons: tuple[Comparison, ...]


def verify(model: ModelArgument, /, *, seed: int = 0, **options: Any) -> Verification:
    """Run a model on each installed backend in both layouts, and compare every layer's output with the first run's.

    Args:
        model: A plain name gets random weights and statistics. `name.tag`, a file or a built model keeps its own.
        seed: Decides the input, and any random weights.
        **options: Those of `build` and `load` that shape the model.

    Returns:
        The Verification. A difference is reported there, not raised.

    Raises:
        ZooError: For an unknown name or option, or if no framework is installed.

    Example:
        >>> zoo.verify("resnet_cifar20", depth=8).ok
        True
    """
    seed = count(seed, "seed", 0)
    loaded = load_to_run(parse_model(model), "random", options, seed)
    names = backends.installed() or [backends.choose(None)]
    if len(names) == 1:
        log.warning("only the %s backend is installed, so only its two layouts are compared.", names[0])
    spec = every_layer(_small_enough(loaded.spec))
    batch = np.random.default_rng(seed).standard_normal((2, *spec.graph.input_shape), np.float32)

    def run(backend: str, layout: DataFormat) -> list[Array]:
        return eager_runner(backend, BuiltSpec(spec, layout), loaded.weights, "NCHW")(batch)

    first, *others = [(name, layout) for name in names for layout in _LAYOUTS]
    expected = run(*first)
    stepped = stepped_layers(spec.graph)
    is_stepped = [name in stepped for name in spec.graph.outputs]
    comparisons = []
    for backend, layout in others:
        gaps = map(layer_difference, run(backend, layout), expected, is_stepped)
        by_layer = dict(zip(spec.graph.outputs, gaps, strict=True))
        first_different = next((layer for layer, gap in by_layer.items() if gap > PARITY), None)
        comparisons.append(Comparison(backend, layout, max(by_layer.values()), first_different))
    ok = all(comparison.first_different_layer is None for comparison in comparisons)
    return Verification(spec.name, ok, " ".join(first), tuple(comparisons))


def _small_enough(spec: ModelSpec) -> ModelSpec:
    if sum(map(math.prod, spec.graph.shapes.values())) <= _MOST_VALUES or spec.graph.fixed_size:
        return spec
    height, width = (side // 64 * 32 for side in spec.input_size)  # half, in whole cells of the usual stride
    with suppress(ZooError):
        spec = with_size(spec, (height, width))
        log.info("to bound its memory, %s is verified at %dx%d.", spec.name, height, width)
    return spec

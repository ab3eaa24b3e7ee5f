"""Checking, layer by layer, that every backend and layout computes the same numbers."""

import logging
import math
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from attrs import frozen

from zoo.backends import lookup as backends
from zoo.backends.eager import eager_runner
from zoo.base.arrays import PARITY, Array, DataFormat
from zoo.base.errors import ZooError
from zoo.base.schema import count
from zoo.graph import agreement
from zoo.graph.adapt import every_layer, with_size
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
        first_different_layer: The first that is out of parity by more than its own rounding explains, if any.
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
        ok: Whether no layer differs anywhere.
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

    stepped = agreement.stepped_layers(spec.graph)

    def run(backend: str, layout: DataFormat, images: Array = batch) -> list[Array]:
        return eager_runner(backend, BuiltSpec(spec, layout), loaded.weights, "NCHW")(images)

    def find_gaps(actual: list[Array]) -> dict[str, float]:
        by_layer = zip(spec.graph.outputs, actual, expected, strict=True)
        return {name: agreement.layer_difference(ours, theirs, name in stepped) for name, ours, theirs in by_layer}

    @cache
    def find_noise() -> dict[str, float]:
        return find_gaps(run(*first, agreement.nudged(batch)))

    def is_rounding(name: str, gap: float) -> bool:
        return agreement.excuse_as_rounding(f"the layer {name}", gap, find_noise()[name])

    first, *others = [(name, layout) for name in names for layout in _LAYOUTS]
    expected = run(*first)
    comparisons = []
    for backend, layout in others:
        gaps = find_gaps(run(backend, layout))
        different = (name for name, gap in gaps.items() if gap > PARITY and not is_rounding(name, gap))
        comparisons.append(Comparison(backend, layout, max(gaps.values()), next(different, None)))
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

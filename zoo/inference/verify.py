"""Checking, layer by layer, that every backend and layout computes the same numbers."""

import logging
import math
from contextlib import suppress
from typing import Any, get_args

import numpy as np
from attrs import frozen

from zoo.backends import lookup as backends
from zoo.base.arrays import PARITY, Array, DataFormat, difference, relayout
from zoo.base.errors import ZooError
from zoo.base.schema import count
from zoo.files.paths import PathLike
from zoo.graph.adapt import every_layer, with_size
from zoo.graph.spec import BuiltSpec
from zoo.loading import snapshot

log = logging.getLogger(__name__)

# Every layer's output is kept, so a model with more values than this for one image runs at half its size if it can.
_LARGE = 50_000_000


@frozen
class Comparison:
    """One backend and layout against the reference: the largest relative difference of any layer, and the first
    layer that is out of parity."""

    backend: str
    data_format: DataFormat
    difference: float
    first_different_layer: str | None


@frozen
class Verification:
    model: str
    ok: bool
    reference: str
    comparisons: tuple[Comparison, ...]


def verify(model: PathLike | backends.Model, /, *, seed: int = 0, **options: Any) -> Verification:
    """Run a model on each installed backend in both layouts, and compare every layer's output with the first run's.

    A plain name gets random weights and statistics; `name.tag`, a file or a built model keeps its own.
    `options` are those of `build` that shape the model. A difference is reported in the result, not raised.
    """
    found = snapshot.or_lively(model, options, count(seed, "seed", 0))
    spec, weights = found.spec, found.weights
    names = backends.installed() or [backends.choose(None)]
    if len(names) == 1:
        log.warning("only the %s backend is installed, so only its two layouts are compared.", names[0])
    if sum(map(math.prod, spec.graph.shapes.values())) > _LARGE and not spec.graph.fixed_size:
        with suppress(ZooError):
            spec = with_size(spec, (spec.input_size[0] // 64 * 32, spec.input_size[1] // 64 * 32))
            log.info("to bound its memory, %s is verified at %dx%d.", spec.name, *spec.input_size)
    traced = every_layer(spec)
    layers = traced.graph.outputs
    batch = np.random.default_rng(seed).standard_normal((2, *spec.graph.input_shape), np.float32)

    def run(name: str, layout: DataFormat) -> list[Array]:
        backend = backends.load(name)
        native = backend.build(BuiltSpec(traced, layout), weights)
        return [relayout(output, layout, "NCHW") for output in backend.run(native, relayout(batch, "NCHW", layout))]

    first, *others = [(name, layout) for name in names for layout in reversed(get_args(DataFormat))]
    reference, comparisons = run(*first), []
    for name, layout in others:
        gaps = list(map(difference, run(name, layout), reference))
        wrong = next((layer for layer, gap in zip(layers, gaps, strict=True) if gap > PARITY), None)
        comparisons.append(Comparison(name, layout, max(gaps), wrong))
    ok = all(comparison.first_different_layer is None for comparison in comparisons)
    return Verification(spec.name, ok, " ".join(first), tuple(comparisons))

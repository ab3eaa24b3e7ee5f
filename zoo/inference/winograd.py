"""Running a float32 model with Winograd's convs where they pay on this engine and CPU."""

import logging
import os
import threading

from attrs import evolve

from zoo.backends.protocol import Runner, Runtime
from zoo.base.arrays import Array, Weights, relayout
from zoo.base.process import allows_winograd, cpu_count, cpu_traits, release_free_memory
from zoo.graph.spec import ModelSpec, keeps_aspect
from zoo.graph.task_records import FeatureMaps
from zoo.graph.winograd.choice import Work, choose_tiles
from zoo.graph.winograd.rule import Tiles, with_winograd

log = logging.getLogger(__name__)

# Each choice needs its own copy of the weights, so there are only two: for one picture, and for a batch of these.
_BATCH = 8
_LEAST_BATCH = 6  # that is run as one of those
_CORES_MEMORY_KEEPS_UP_WITH = 8
_MEASURED_CORES = 2


def find_costs(runtime: Runtime) -> Work | None:
    """None where Winograd is switched off, or has no measured costs."""
    if not allows_winograd():
        return None
    traits = cpu_traits()
    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith("AVX2"):
        traits.discard("avx512f")
    costs = next((costs for trait, costs in runtime.winograd_costs().items() if trait in traits), None)
    if costs is None:
        return None
    # More cores multiply faster, but they share the memory, and a step takes no less time to start.
    crowding = max(1, cpu_count() / _CORES_MEMORY_KEEPS_UP_WITH)
    calls = costs.calls * max(1, cpu_count() / _MEASURED_CORES)
    return evolve(costs, moved=costs.moved * crowding, kernel=costs.kernel * crowding, calls=calls)


def compile_tiled(runtime: Runtime, spec: ModelSpec, weights: Weights, largest_batch: int) -> Runner | None:
    """A runner in float32, or None if no conv gains at any batch up to this size."""
    costs = None if keeps_aspect(spec) else find_costs(runtime)
    batches = [1, _BATCH] if largest_batch >= _LEAST_BATCH else [1]
    plans = [choose_tiles(spec.graph, batch, costs) if costs else {} for batch in batches]
    for batch, tiles in zip(batches, plans, strict=True):
        _report(f"{spec.name} on {runtime.TITLE} at batch {batch}", tiles)
    return _TiledRunner(runtime, spec, weights, plans[0], plans[-1]) if any(plans) else None


def _report(subject: str, tiles: Tiles) -> None:
    layers = ", ".join(f"{name} F({rows}x{columns}, 3x3)" for name, (rows, columns) in tiles.items())
    level = logging.WARNING if os.environ.get("ZOO_VERBOSE") else logging.DEBUG  # which shows with no logging set up
    log.log(level, "Winograd for %s: %s.", subject, layers or "no conv")


class _TiledRunner:
    """Which plan runs follows from the batch's shape alone. Each is compiled when it is first needed."""

    def __init__(self, runtime: Runtime, spec: ModelSpec, weights: Weights, for_few: Tiles, for_many: Tiles) -> None:
        self._runtime = runtime
        self._spec = spec
        self._weights = weights
        self._for_few = for_few
        self._for_many = for_many
        self._runners: dict[tuple[object, ...], Runner] = {}
        self._compiling = threading.Lock()

    def __call__(self, batch: Array) -> list[Array]:
        tiles = self._for_many if len(batch) >= _LEAST_BATCH else self._for_few
        if relayout(batch, self._runtime.DATA_FORMAT, "NCHW").shape[2:] != self._spec.input_size:
            tiles = {}
        key = tuple(tiles.items())
        with self._compiling:
            if key not in self._runners:
                self._runners[key] = self._compile(tiles)
                release_free_memory()
        return self._runners[key](batch)

    def _compile(self, tiles: Tiles) -> Runner:
        if not tiles:
            return self._runtime.compile(self._spec, self._weights)
        graph, weights = with_winograd(self._spec.graph, self._weights, tiles)
        # A task's record would look for its own layers, and the engine needs only the outputs.
        tiled = ModelSpec(graph, FeatureMaps(), self._spec.preprocessing, name=self._spec.name)
        return self._runtime.compile(tiled, weights)

"""Running a graph layer by layer in float32, a picture at a time. With values rounded, that is what int8 computes."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from zoo.backends.lookup import import_optional
from zoo.base.arrays import Array, DataFormat, Weights, relayout
from zoo.data.prefetch import make_pool
from zoo.data.preprocessing import normalize
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.int8 import Grid, Int8Model
from zoo.graph.spec import ModelSpec
from zoo.quantization.calibration import Sample

T = TypeVar("T")
R = TypeVar("R")
Layer = Callable[[list[Array]], Array]
Values = dict[str, Array]  # by name, each a batch of one in LAYOUT

LAYOUT: DataFormat = "NCHW"


def open_layer(graph: Graph, weights: Weights, node: Node) -> Layer:
    layer: Layer = import_optional("zoo.onnx.layers", "export", "int8").open_layer(graph, weights, node)
    return layer


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """A layer takes one core, so pictures run side by side, and the numbers do not depend on the count of cores."""
    pool = make_pool("zoo-int8")
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def as_batch(sample: Sample, spec: ModelSpec) -> Array:
    return _one(normalize(sample.pixels, spec.preprocessing))


def _one(image: Array) -> Array:
    return np.ascontiguousarray(relayout(image[None], "NHWC", LAYOUT))


class Simulation:
    def __init__(self, graph: Graph, weights: Weights, grids: Mapping[str, Grid] | None = None) -> None:
        self.graph = graph
        self._grids = grids or {}
        self.layers = {node.name: open_layer(graph, weights, node) for node in graph.nodes}
        self._place_after = {INPUT: 0} | {node.name: place for place, node in enumerate(graph.nodes, 1)}

    @classmethod
    def of_int8(cls, model: Int8Model) -> "Simulation":
        return cls(model.graph, model.rounding.float_weights(model.graph, model.weights), model.rounding.grids)

    def run_batch(self, batch: Array) -> list[Array]:
        """The outputs. The batch and the maps among them have channels last."""
        by_picture = in_threads(lambda x: self.run(_one(x), self.graph.outputs), batch)
        outputs = [np.concatenate([values[name] for values in by_picture]) for name in self.graph.outputs]
        return self.graph.relayout_outputs(outputs, LAYOUT, "NHWC")

    def run(self, x: Array, wanted: Iterable[str], watch: Callable[[str, Values], None] | None = None) -> Values:
        """The wanted values. `watch` is called as each is made, with its name and all that are still needed."""
        return self.resume({INPUT: self._rounded(INPUT, x)}, INPUT, wanted, watch)

    def resume(
        self, values: Values, last: str, wanted: Iterable[str], watch: Callable[[str, Values], None] | None = None
    ) -> Values:
        """The same from the values that a watcher was given with the name `last`."""
        values, kept = dict(values), set(wanted)
        if watch:
            watch(last, values)
        for node in self.graph.nodes[self._place_after[last] :]:
            value = self.layers[node.name]([values[name] for name in node.inputs])
            values[node.name] = self._rounded(node.name, value)
            for name in set(node.inputs) - kept:
                if self.graph.readers[name][-1] is node:
                    del values[name]
            if watch:
                watch(node.name, values)
        return {name: values[name] for name in kept}

    def _rounded(self, name: str, value: Array) -> Array:
        return self._grids[name].round(value) if name in self._grids else value

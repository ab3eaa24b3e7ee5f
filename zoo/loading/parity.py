"""Running an imported model beside its original, before anything is written."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from zoo.backends import lookup as backends
from zoo.backends.eager import without_tf32
from zoo.backends.referee import referee_runner
from zoo.base.arrays import Array, difference, in_float32, relayout
from zoo.base.errors import CheckFailed
from zoo.data.preprocessing import normalize
from zoo.data.synthetic import photo_like
from zoo.graph import agreement, ops
from zoo.graph.adapt import with_outputs
from zoo.graph.graph import Graph
from zoo.graph.spec import UNSCALED, ModelSpec, Preprocessing
from zoo.loading import diagnose
from zoo.loading.reference import Loaded
from zoo.weights.foreign import CannotRun, Lifted

log = logging.getLogger(__name__)

Values = dict[str, Array]  # by layer, for all of the test's examples

_BATCHES = (slice(0, 1), slice(1, 4))  # the examples run as a batch of one and a batch of three
_SCALES = (slice(0, 2), slice(2, 4))  # two are prepared as the spec says, and two at another scale
_CENTRED = Preprocessing(scale=1 / 127.5, mean=(1.0,), std=(1.0,))
_LARGEST_SCALED_INPUT = 10
_ROUNDING_BY_BATCH = 10  # times the tolerance: a runtime may round otherwise at another batch size
_MOST_VALUES = 50_000_000  # of the layers that are compared at a time, in the search for the first that differs


@frozen
class Parity:
    """The largest relative difference from the original; or else why the two were not compared."""

    difference: float | None = None
    unchecked: str | None = None


def check_import(loaded: Loaded, origin: str, referees: Sequence[str]) -> Parity:
    """Compare a lifted model with its original, as it was before it got a new head, size or cut.

    Raises CheckFailed where they differ. A model that was not imported has nothing to be compared with.
    """
    lifted = loaded.lifted
    if lifted is None:
        return Parity()
    graph = lifted.spec.graph
    shown = [name for name in agreement.decisive_layers(graph) if name in lifted.original.layers]
    pairs = {name: name for name in (*graph.outputs, *shown)}
    return _Trial(lifted, origin, loaded.spec, Loaded(lifted.spec, lifted.weights), pairs).run(referees)


def check_transfer(result: Loaded, lifted: Lifted, origin: str, referees: Sequence[str]) -> Parity:
    """The same for a model of other layers that took the original's weights. It need not have its last softmax."""
    source, graph = lifted.spec.graph, result.spec.graph
    if _interface(source) != _interface(graph):
        pairs = _pair_last_layers(result, lifted) if source.input_shape == graph.input_shape else {}
        if not pairs:
            return _unchecked(origin, "it has another input or head")
        return _Trial(lifted, origin, result.spec, result, pairs).run(referees)
    pairs = {}
    for index, output in enumerate(source.outputs):
        if source.link_function(index) and source.logits(index) in lifted.original.layers:
            pairs[source.logits(index)] = graph.logits(index)
        else:
            pairs[output] = graph.outputs[index]
    return _Trial(lifted, origin, result.spec, result, pairs).run(referees)


def _pair_last_layers(result: Loaded, lifted: Lifted) -> dict[str, str]:
    """For outputs that the original joins in another way. There are none unless it can show all of those layers."""
    graph = result.spec.graph
    joins = [graph[name] for name in graph.outputs if isinstance(graph[name].op, ops.Concat)]
    last = {name for node in joins for name in node.inputs}
    paired = lifted.pair_layers(result.rows, graph)
    pairs = {there: here for there, here in paired.items() if here in last and there in lifted.original.layers}
    return pairs if len(joins) == len(graph.outputs) and len(pairs) == len(last) else {}


def _interface(graph: Graph) -> tuple[object, list[int]]:
    """The input's shape, and the width of each output."""
    return graph.input_shape, [output.channels for output in graph.output_types]


def _unchecked(origin: str, cause: str) -> Parity:
    log.warning("the result is unchecked: it was not compared with %s, because %s.", origin, cause)
    return Parity(unchecked=cause)


@frozen(eq=False)
class _Trial:
    """`pairs` lead from each of the original's layers that is compared to that of `ours`."""

    lifted: Lifted
    origin: str
    stated: ModelSpec  # says how the input is prepared
    ours: Loaded
    pairs: dict[str, str]

    def run(self, referees: Sequence[str]) -> Parity:
        try:
            scales = self._finite_scales()
            return Parity(max(self._judge(referee, scales) for referee in referees))
        except CannotRun as error:
            return _unchecked(self.origin, str(error))

    @cached_property
    def _examples(self) -> Array:
        """In NCHW. The second scale is there since a model can be blind at one that it was not trained for."""
        spec = self.lifted.spec
        pixels = photo_like(4, spec.input_size, spec.in_channels)
        first, second = (pixels[scale] for scale in _SCALES)
        as_stated = normalize(first, self.stated.preprocessing.for_channels(spec.in_channels))
        may_take_pixels = "preprocessing" in self.stated.defaults and np.abs(as_stated).max() < _LARGEST_SCALED_INPUT
        otherwise = normalize(second, UNSCALED if may_take_pixels else _CENTRED)
        return np.ascontiguousarray(relayout(np.concatenate([as_stated, otherwise]), "NHWC", "NCHW"))

    @cached_property
    def _expected(self) -> Values:
        return self._run_original(self._examples, list(self.pairs))

    @cached_property
    def _nudged(self) -> Values:
        return self._run_original(agreement.nudged(self._examples, self.lifted.original.tolerance), list(self.pairs))

    @cached_property
    def _stepped(self) -> set[str]:
        return agreement.stepped_layers(self.lifted.spec.graph)

    def _run_original(self, examples: Array, layers: list[str]) -> Values:
        with without_tf32(backends.installed()):
            by_batch = [self.lifted.original.run(examples[batch], layers) for batch in _BATCHES]
        return _join_batches(layers, by_batch)

    def _run_ours(self, referee: str, pairs: dict[str, str]) -> Values:
        spec = with_outputs(self.ours.spec, pairs.values())
        weights = in_float32({name: self.ours.weights[name] for name in spec.graph.params})
        runner = referee_runner(referee, spec, weights, "NCHW")
        return _join_batches(list(pairs), [runner(self._examples[batch]) for batch in _BATCHES])

    def _finite_scales(self) -> list[slice]:
        """Those at which the original gives numbers. It may overflow at one that it was not trained for."""
        faults = [_find_non_finite(self._expected, scale) for scale in _SCALES]
        finite = [scale for scale, fault in zip(_SCALES, faults, strict=True) if not fault]
        if faults[0] and not (finite and "preprocessing" in self.stated.defaults):
            raise CheckFailed(
                f"{self.origin} itself gives {faults[0]} for an ordinary picture, so nothing was written. Check its "
                "weights and its preprocessing."
            )
        if faults[0]:
            log.warning(
                "%s itself gives %s with the default preprocessing, so it was checked at another scale.",
                self.origin,
                faults[0],
            )
        return finite

    def _judge(self, referee: str, scales: list[slice]) -> float:
        actual = self._run_ours(referee, self.pairs)
        tolerance = self.lifted.original.tolerance
        largest = 0.0
        for name in self.pairs:
            for examples in self._groups(name, scales):
                gap = self._difference(name, actual, self._expected, examples)
                if gap > tolerance and not self._is_rounding(name, gap, examples):
                    raise self._failure(referee, name, gap, actual, examples)
                largest = max(largest, gap)
        return largest

    def _groups(self, name: str, scales: list[slice]) -> list[slice]:
        """The examples that are held to one scale. The flips of a step are counted over all."""
        return [slice(scales[0].start, scales[-1].stop)] if name in self._stepped else scales

    def _difference(self, name: str, actual: Values, expected: Values, examples: slice) -> float:
        """As a share of the largest value; for probabilities, of what an error of that size in the logits does."""
        ours, theirs = actual[name][examples], expected[name][examples]
        graph = self.lifted.spec.graph
        if graph.types[name].is_one_place and ours.size == theirs.size:  # a 1x1 map may stand for a vector
            ours = ours.reshape(theirs.shape)
        logits = agreement.logits_of(graph, name)
        if logits not in expected or name in self._stepped:
            return agreement.layer_difference(ours, theirs, name in self._stepped, self.lifted.original.tolerance)
        gap = difference(agreement.forgive_underflow(ours, theirs), theirs)
        return gap / max(1, 2 * float(np.abs(expected[logits][examples]).max()))

    def _is_rounding(self, name: str, gap: float, examples: slice) -> bool:
        noise = self._difference(name, self._nudged, self._expected, examples)
        return agreement.excuse_as_rounding(f"{name} of {self.origin}", gap, noise, self.lifted.original.tolerance)

    def _failure(self, referee: str, name: str, gap: float, actual: Values, examples: slice) -> CheckFailed:
        limit = self.lifted.original.tolerance
        shape, wanted = actual[name].shape[1:], self._expected[name].shape[1:]
        if fault := _find_non_finite({self.pairs[name]: actual[name]}, examples):
            how = f"it gives {fault}, and the original finite numbers"
        elif shape != wanted and math.isinf(gap):
            how = f"{name} has the shape {shape}, and {wanted} in the original"
        else:
            how = f"{name} is off by {gap:.1e} of its largest value, over the limit of {limit:.0e}"
        if self._mixes_examples(name):
            advice = (
                "The original's answer for a picture depends on the others in its batch. Export it for a batch of 1."
            )
        elif self.ours.spec is self.lifted.spec:
            first = self._find_first_difference(referee, examples) or name
            advice = (
                f"The first layer that differs is {first} ({type(self.ours.spec.graph[first].op).__name__}). "
                "The fault is ours, so please report it. With outputs, you can cut the model before that layer."
            )
        else:
            advice = "Check the cfg fields of the model that you named."
        return CheckFailed(f"on {referee}, the result differs from {self.origin}: {how}. Nothing was written. {advice}")

    def _mixes_examples(self, name: str) -> bool:
        batch = _BATCHES[-1]
        alone = [self.lifted.original.run(example[None], [name])[0] for example in self._examples[batch]]
        gap = agreement.layer_difference(np.concatenate(alone), self._expected[name][batch], name in self._stepped)
        return bool(_ROUNDING_BY_BATCH * self.lifted.original.tolerance < gap < math.inf)

    def _find_first_difference(self, referee: str, examples: slice) -> str | None:
        graph, original = self.lifted.spec.graph, self.lifted.original
        shown = set(original.layers)
        for layers in _in_chunks(graph, [node.name for node in graph.nodes if node.name in shown]):
            expected = self._run_original(self._examples, layers)
            actual = self._run_ours(referee, {name: name for name in layers})
            for name in layers:
                if self._difference(name, actual, expected, examples) > original.tolerance:
                    return name
        return None


def _join_batches(layers: list[str], by_batch: list[list[Array]]) -> Values:
    by_layer = zip(*by_batch, strict=True)
    return {name: np.concatenate(parts, dtype=np.float32) for name, parts in zip(layers, by_layer, strict=True)}


def _find_non_finite(values: Values, examples: slice) -> str | None:
    """Such as "NaN in fc"."""
    faults = diagnose.find_non_finite({name: value[examples] for name, value in values.items()})
    return next((f"{fault} in {name}" for name, fault in faults.items()), None)


def _in_chunks(graph: Graph, layers: list[str]) -> Iterator[list[str]]:
    """Runs of layers whose values for all the examples fit in memory together."""
    chunk: list[str] = []
    held = 0
    for name in layers:
        size = _BATCHES[-1].stop * math.prod(graph.shapes[name])
        if chunk and held + size > _MOST_VALUES:
            yield chunk
            chunk, held = [], 0
        chunk.append(name)
        held += size
    if chunk:
        yield chunk

"""Pairing layers of unknown names with a Graph's, by shape and order, and never by a guess.

Layers of one shape are told apart by the order in which they were made, or by the counters in their names. Neither
separates layers that run side by side, so a residual shortcut must be named as one, or else stand at the same place in
every block, where blocks of unique shapes show what that place is.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import get_args

from zoo.base.errors import Misfit, ZooError, abridge
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.weights.matching.grouping import Kind, Layer, Order, kind_of
from zoo.weights.matching.order import counted

Pairs = dict[str, str]  # from the source's layer to the graph's
Signature = tuple[Kind, tuple[int, ...]]

_SHORTCUT = re.compile(r"short|downsample|proj|skip|branch1(?!\d)", re.I)
_KIND_WORDS = re.compile(r"conv(olution|2d)?|batch_?norm(alization)?|norm(alization)?|bn|res", re.I)


def align(layers: list[Layer], order: Order, graph: Graph, taken: set[str]) -> Pairs:
    """A partner for each layer, among the graph's that are not `taken`. Only heads may be left without one.

    Raises Misfit, or ZooError where layers could swap. The messages continue a sentence about the source.
    """
    return _Alignment(layers, graph, taken).solve(order)


class _Alignment:
    def __init__(self, layers: list[Layer], graph: Graph, taken: set[str]) -> None:
        flat = any(layer.kind == "conv" and len(layer.shape) == 1 for layer in layers)

        def signature(kind: Kind, shape: tuple[int, ...]) -> Signature:
            return kind, (math.prod(shape),) if flat and kind == "conv" else shape

        self.graph = graph
        self.sources = {layer.name: signature(layer.kind, layer.shape) for layer in layers}
        self.targets = {
            name: signature(kind_of(graph[name].op), params["weight"].shape)
            for name, params in graph.layers.items()
            if name not in taken
        }
        self.branches = list(_branches(graph))
        self.shortcuts = {name for short, _ in self.branches for name in short}
        named = Counter(shape for name, shape in self.sources.items() if _SHORTCUT.search(name))
        wanted = Counter(shape for name, shape in self.targets.items() if name in self.shortcuts)
        # For each kind, whether the names single out the shortcuts.
        self.worded = {
            kind for kind, _ in wanted if all(named[key] == wanted[key] for key in named | wanted if key[0] == kind)
        }
        self.pairs: Pairs = {}

    def solve(self, order: Order) -> Pairs:
        self._settle(self._ends())
        self._check_counts()
        self._settle(self._by_sequence(order))
        self._settle(self._by_shape({"conv", "dense", "bare"}))
        self._settle(self._norms_by_their_convs())
        self._settle(self._by_shape({"batch_norm"}))
        self._check_scopes()
        return self.pairs

    def _check_scopes(self) -> None:
        """A pre-activation network has the shapes of a plain one, in the same order. Only its scopes give it away."""
        source = {target: name for name, target in self.pairs.items()}
        kernels = [name for name, target in self.pairs.items() if kind_of(self.graph[target].op) != "batch_norm"]
        for own in kernels:
            if norm := source.get(self.graph.norm_after(self.pairs[own]) or ""):
                nearest = max([own, *kernels], key=partial(_shared_scopes, norm))
                if nearest != own:
                    raise Misfit(
                        f"its batch norm {norm} is scoped with {nearest}, but in the model it would follow {own}. "
                        "It may be a pre-activation network."
                    )

    def _settle(self, pairs: Pairs) -> None:
        self.pairs |= pairs
        for source, target in pairs.items():
            del self.sources[source], self.targets[target]

    def _unmatched(self) -> tuple[list[str], list[str]]:
        """The layers of each side whose shape is more common there than on the other."""
        have, want = Counter(self.sources.values()), Counter(self.targets.values())
        return (
            [name for name, shape in self.sources.items() if have[shape] > want[shape]],
            [name for name, shape in self.targets.items() if want[shape] > have[shape]],
        )

    def _ends(self) -> Pairs:
        """A head may have another width, be a conv or be absent, and a stem may have other input channels."""
        surplus, lacking = self._unmatched()
        pairs: Pairs = {}
        for name in lacking:
            head = name in self.graph.heads
            if head or name in self.graph.stem:

                def rest(shape: tuple[int, ...], head: bool = head) -> Hashable:
                    return len(shape) > 1 and (math.prod(shape[1:]) if head else (shape[0], shape[2:]))

                wanted = rest(self.graph.layers[name]["weight"].shape)
                fitting = [each for each in surplus if each not in pairs and rest(self.sources[each][1]) == wanted]
                if len(fitting) == 1:
                    pairs[fitting[0]] = name
                elif head:
                    del self.targets[name]
        return pairs

    def _check_counts(self) -> None:
        surplus, lacking = self._unmatched()
        if not surplus and not lacking:
            return
        have, want = Counter(self.sources.values()), Counter(self.targets.values())
        lines = []
        for shape in list(dict.fromkeys([*map(self.targets.get, lacking), *map(self.sources.get, surplus)])):
            assert shape is not None
            side = self.targets if want[shape] > have[shape] else self.sources
            names = abridge((name for name in side if side[name] == shape), 2)
            kind = shape[0].replace("_", " ")
            lines.append(f"\n  {kind} {shape[1]}: it has {have[shape]}, the model has {want[shape]} ({names})")
        more = f"\n  and {len(lines) - 8} more shapes" if len(lines) > 8 else ""
        raise Misfit(f"its layers have other shapes.{''.join(lines[:8])}{more}")

    def _by_sequence(self, known: Order) -> Pairs:
        """The pairs, if the layers in their order are the graph's under exactly one placing of the shortcuts."""
        sequences = {}
        for kind in get_args(Kind):
            names = [name for name, shape in self.sources.items() if shape[0] == kind]
            if sequence := names if known else counted(names):
                sequences[kind] = sequence
        if "conv" not in sequences:
            sequences.pop("batch_norm", None)
        fitting = []
        for order in _arrangements(self.graph, self.branches):
            pairs: Pairs = {}
            for kind, sequence in sequences.items():
                targets = [name for name in order if name in self.targets and self.targets[name][0] == kind]
                pairs |= dict(zip(sequence, targets, strict=True))
            if pairs not in fitting and all(self._source_class(a) == self._target_class(b) for a, b in pairs.items()):
                fitting.append(pairs)
        if len(fitting) != 1:
            return {}
        kernels = [
            name for name in self.targets if name in fitting[0].values() and self.targets[name][0] != "batch_norm"
        ]
        classes = _classes(kernels, lambda name: (self.targets[name], name in self.shortcuts))
        if not all(map(self._in_series, classes.values())):
            return {}
        source = {target: name for name, target in fitting[0].items()}
        for targets in classes.values():
            names = [source[target] for target in targets]
            if known != "map" and counted(names) not in (None, names):  # the order and the counters disagree
                raise self._ambiguous(names, targets)
        return fitting[0]

    def _ambiguous(self, names: list[str], targets: list[str]) -> ZooError:
        return ZooError(
            f"{abridge(names)} have one shape, {self.sources[names[0]][1]}, and nothing says which is which of "
            f"{abridge(targets)}. Pair them with layer_name_map, or list the layers as order, in --map."
        )

    def _source_class(self, name: str) -> Hashable:
        return self.sources[name], self.sources[name][0] in self.worded and bool(_SHORTCUT.search(name))

    def _target_class(self, name: str) -> Hashable:
        return self.targets[name], self.targets[name][0] in self.worded and name in self.shortcuts

    def _in_series(self, names: list[str]) -> bool:
        return all(first in self.graph.ancestors([second]) for first, second in itertools.pairwise(names))

    def _by_shape(self, kinds: set[str]) -> Pairs:
        targets = _classes([name for name in self.targets if self.targets[name][0] in kinds], self._target_class)
        sources = _classes([name for name in self.sources if self.sources[name][0] in kinds], self._source_class)
        pairs: Pairs = {}
        for key, names in sources.items():
            sequence = counted(names)
            if sequence is None or not self._in_series(targets[key]):
                raise self._ambiguous(names, targets[key])
            pairs |= dict(zip(sequence, targets[key], strict=True))
        return pairs

    def _norms_by_their_convs(self) -> Pairs:
        """The pairs, if every batch norm is named after the layer that it follows: `conv3` and `bn3`, or `conv3/bn`."""

        def stem(name: str) -> tuple[str, ...]:
            return tuple(re.findall(r"[a-z]+|\d+", _KIND_WORDS.sub(" ", name).lower()))

        kernels = _classes([name for name, target in self.pairs.items() if self.graph.norm_after(target)], stem)
        pairs: Pairs = {}
        for name, shape in self.sources.items():
            partners = kernels.get(stem(name), [])
            norm = self.graph.norm_after(self.pairs[partners[0]]) if len(partners) == 1 else None
            if norm is None or self.targets.get(norm) != shape or norm in pairs.values():
                return {}
            pairs[name] = norm
        return pairs


def _shared_scopes(first: str, second: str) -> int:
    parts = zip(re.split(r"[/.]", first)[:-1], re.split(r"[/.]", second), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], parts)))


def _classes(names: list[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    classes: dict[Hashable, list[str]] = {}
    for name in names:
        classes.setdefault(key(name), []).append(name)
    return classes


def _branches(graph: Graph) -> Iterator[tuple[list[str], list[str]]]:
    """For each residual sum with layers on both sides: those of the shortcut, and those of the longer branch."""
    for node in graph.nodes:
        if isinstance(node.op, ops.Add) and len(node.inputs) == 2:
            left, right = (graph.ancestors([name]) for name in node.inputs)
            short, main = sorted(
                ([name for name in graph.layers if name in side] for side in (left - right, right - left)), key=len
            )
            if 0 < len(short) < len(main):
                yield short, main


def _arrangements(graph: Graph, branches: list[tuple[list[str], list[str]]]) -> Iterator[list[str]]:
    """The layers with every shortcut after its branch, before it, or before its last conv, as Keras lists them."""
    for place in ("after", "before", "within"):
        order = list(graph.layers)
        for short, main in branches:
            order = [name for name in order if name not in short]
            kernels = [name for name in main if kind_of(graph[name].op) != "batch_norm"] or main
            index = order.index({"after": main[-1], "before": main[0], "within": kernels[-1]}[place]) + (
                place == "after"
            )
            order[index:index] = short
        yield order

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
from typing import NamedTuple, get_args

from zoo.base.errors import Misfit, ZooError, abridge
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.values import Shape
from zoo.weights.matching.grouping import Kind, Layer, Order, Pairs, kind_of
from zoo.weights.matching.order import sort_by_counters

_SHORTCUT = re.compile(r"short|downsample|proj|skip|branch1(?!\d)", re.I)
_KIND_WORDS = re.compile(r"conv(olution|2d)?|batch_?norm(alization)?|norm(alization)?|bn|res", re.I)
_MOST_SHAPES_LISTED = 8


class Signature(NamedTuple):
    """What two layers must share to be partners."""

    kind: Kind
    shape: Shape


class _Residual(NamedTuple):
    """The layers on the two sides of a residual sum."""

    shortcut: list[str]
    branch: list[str]


def pair_by_structure(layers: list[Layer], order: Order, graph: Graph, taken: set[str]) -> Pairs:
    """A partner for each layer, among the graph's that are not `taken`. Only heads may be left without one.

    Raises Misfit, or ZooError where layers could swap. The messages continue a sentence about the source.
    """
    return _Alignment(layers, graph, taken).solve(order)


class _Alignment:
    """`sources` and `targets` hold the layers of the source and of the graph that have no partner yet."""

    def __init__(self, layers: list[Layer], graph: Graph, taken: set[str]) -> None:
        kernels_are_flat = any(layer.kind == "conv" and len(layer.shape) == 1 for layer in layers)

        def signature(kind: Kind, shape: Shape) -> Signature:
            if kernels_are_flat and kind == "conv":
                return Signature(kind, (math.prod(shape),))
            return Signature(kind, shape)

        self.graph = graph
        self.sources = {layer.name: signature(layer.kind, layer.shape) for layer in layers}
        self.targets = {
            name: signature(kind_of(graph[name].op), params["weight"].shape)
            for name, params in graph.layers.items()
            if name not in taken
        }
        self.residuals = list(_find_residuals(graph))
        self.shortcuts = {name for residual in self.residuals for name in residual.shortcut}
        self.kinds_with_named_shortcuts = self._find_kinds_with_named_shortcuts()
        self.pairs: Pairs = {}

    def solve(self, order: Order) -> Pairs:
        self._accept(self._pair_stem_and_heads())
        self._check_counts()
        self._accept(self._pair_by_sequence(order))
        self._accept(self._pair_by_shape({"conv", "dense", "bare"}))
        self._accept(self._pair_norms_by_their_convs())
        self._accept(self._pair_by_shape({"batch_norm"}))
        self._check_scopes()
        return self.pairs

    def _accept(self, pairs: Pairs) -> None:
        self.pairs |= pairs
        for source, target in pairs.items():
            del self.sources[source], self.targets[target]

    def _find_kinds_with_named_shortcuts(self) -> set[Kind]:
        """The kinds of layer for which the source's names single out exactly the graph's shortcuts."""
        named = Counter(signature for name, signature in self.sources.items() if _SHORTCUT.search(name))
        wanted = Counter(signature for name, signature in self.targets.items() if name in self.shortcuts)
        disagreeing = {signature.kind for signature in named | wanted if named[signature] != wanted[signature]}
        return {signature.kind for signature in wanted} - disagreeing

    def _surplus_and_lacking(self) -> tuple[list[str], list[str]]:
        """The layers of each side whose shape is more common there than on the other."""
        have, want = Counter(self.sources.values()), Counter(self.targets.values())
        surplus = [name for name, signature in self.sources.items() if have[signature] > want[signature]]
        lacking = [name for name, signature in self.targets.items() if want[signature] > have[signature]]
        return surplus, lacking

    def _pair_stem_and_heads(self) -> Pairs:
        """A head may have another width, be a conv or be absent, and a stem may have other input channels."""
        surplus, lacking = self._surplus_and_lacking()
        pairs: Pairs = {}
        for target in lacking:
            is_head = target in self.graph.heads
            if not is_head and target not in self.graph.stem:
                continue
            fixed_part = _inputs_of_kernel if is_head else _kernel_without_channels
            wanted = fixed_part(self.graph.layers[target]["weight"].shape)
            free = [source for source in surplus if source not in pairs]
            candidates = [source for source in free if fixed_part(self.sources[source].shape) == wanted]
            if len(candidates) == 1:
                pairs[candidates[0]] = target
            elif is_head:
                del self.targets[target]
        return pairs

    def _check_counts(self) -> None:
        surplus, lacking = self._surplus_and_lacking()
        signatures = [self.targets[name] for name in lacking] + [self.sources[name] for name in surplus]
        lines = [self._describe_counts(signature) for signature in dict.fromkeys(signatures)]
        if len(lines) > _MOST_SHAPES_LISTED:
            lines[_MOST_SHAPES_LISTED:] = [f"and {len(lines) - _MOST_SHAPES_LISTED} more shapes"]
        if lines:
            raise Misfit("\n  ".join(["its layers have other shapes.", *lines]))

    def _describe_counts(self, signature: Signature) -> str:
        sources = [name for name in self.sources if self.sources[name] == signature]
        targets = [name for name in self.targets if self.targets[name] == signature]
        examples = abridge(targets if len(targets) > len(sources) else sources, 2)
        kind = signature.kind.replace("_", " ")
        return f"{kind} {signature.shape}: it has {len(sources)}, the model has {len(targets)} ({examples})"

    def _pair_by_sequence(self, order: Order) -> Pairs:
        """The pairs, if the layers in their order are the graph's under exactly one placing of the shortcuts."""
        candidates = self._pairings_that_fit(self._source_sequences(order))
        if len(candidates) != 1:
            return {}
        [pairs] = candidates
        source_of = {target: source for source, target in pairs.items()}
        kernels = [name for name in self.targets if name in source_of and self.targets[name].kind != "batch_norm"]
        lookalikes = _group_by(kernels, lambda name: (self.targets[name], name in self.shortcuts)).values()
        if not all(map(self._in_series, lookalikes)):
            return {}
        for targets in lookalikes:
            sources = [source_of[target] for target in targets]
            counters_disagree = sort_by_counters(sources) not in (None, sources)
            if counters_disagree and order != "map":
                raise self._ambiguity(sources, targets)
        return pairs

    def _source_sequences(self, order: Order) -> dict[Kind, list[str]]:
        """The source's layers in their order, for every kind whose order is known."""
        sequences = {}
        for kind in get_args(Kind):
            names = [name for name, signature in self.sources.items() if signature.kind == kind]
            sequence = names if order else sort_by_counters(names)
            if sequence:
                sequences[kind] = sequence
        if "conv" not in sequences:
            sequences.pop("batch_norm", None)
        return sequences

    def _pairings_that_fit(self, sequences: dict[Kind, list[str]]) -> list[Pairs]:
        pairings = []
        for arrangement in _arrangements(self.graph, self.residuals):
            pairs: Pairs = {}
            for kind, sequence in sequences.items():
                targets = [name for name in arrangement if name in self.targets and self.targets[name].kind == kind]
                pairs.update(zip(sequence, targets, strict=True))
            fits = all(self._source_class(source) == self._target_class(target) for source, target in pairs.items())
            if fits and pairs not in pairings:
                pairings.append(pairs)
        return pairings

    def _pair_by_shape(self, kinds: set[Kind]) -> Pairs:
        targets = [name for name, signature in self.targets.items() if signature.kind in kinds]
        sources = [name for name, signature in self.sources.items() if signature.kind in kinds]
        targets_by_class = _group_by(targets, self._target_class)
        pairs: Pairs = {}
        for layer_class, lookalikes in _group_by(sources, self._source_class).items():
            partners = targets_by_class[layer_class]
            sequence = sort_by_counters(lookalikes)
            if sequence is None or not self._in_series(partners):
                raise self._ambiguity(lookalikes, partners)
            pairs.update(zip(sequence, partners, strict=True))
        return pairs

    def _pair_norms_by_their_convs(self) -> Pairs:
        """The pairs, if every batch norm is named after the layer that it follows: `conv3` and `bn3`, or `conv3/bn`."""
        normalized = [source for source, target in self.pairs.items() if self.graph.norm_after(target)]
        convs_by_name = _group_by(normalized, _name_without_kind)
        pairs: Pairs = {}
        for source, signature in self.sources.items():
            convs = convs_by_name.get(_name_without_kind(source), [])
            if len(convs) != 1:
                return {}
            norm = self.graph.norm_after(self.pairs[convs[0]])
            if norm is None or self.targets.get(norm) != signature or norm in pairs.values():
                return {}
            pairs[source] = norm
        return pairs

    def _check_scopes(self) -> None:
        """A pre-activation network has the shapes of a plain one, in the same order. Only its scopes give it away."""
        source_of = {target: source for source, target in self.pairs.items()}
        kernels = [source for source, target in self.pairs.items() if kind_of(self.graph[target].op) != "batch_norm"]
        for kernel in kernels:
            norm = source_of.get(self.graph.norm_after(self.pairs[kernel]) or "")
            if not norm:
                continue
            nearest = max([kernel, *kernels], key=partial(_count_shared_scopes, norm))  # the first wins a tie
            if nearest != kernel:
                raise Misfit(
                    f"its batch norm {norm} is scoped with {nearest}, but in the model it would follow {kernel}. "
                    "It may be a pre-activation network."
                )

    def _source_class(self, name: str) -> Hashable:
        """Layers of one class could stand in for one another."""
        signature = self.sources[name]
        is_shortcut = signature.kind in self.kinds_with_named_shortcuts and bool(_SHORTCUT.search(name))
        return signature, is_shortcut

    def _target_class(self, name: str) -> Hashable:
        signature = self.targets[name]
        is_shortcut = signature.kind in self.kinds_with_named_shortcuts and name in self.shortcuts
        return signature, is_shortcut

    def _in_series(self, names: list[str]) -> bool:
        return all(first in self.graph.ancestors([second]) for first, second in itertools.pairwise(names))

    def _ambiguity(self, sources: list[str], targets: list[str]) -> ZooError:
        return ZooError(
            f"{abridge(sources)} have one shape, {self.sources[sources[0]].shape}, and nothing says which is which of "
            f"{abridge(targets)}. Pair them with layer_name_map, or list the layers as order, in --map."
        )


def _inputs_of_kernel(shape: Shape) -> Hashable:
    """What a head keeps under another class count; none for a vector."""
    return math.prod(shape[1:]) if len(shape) > 1 else None


def _kernel_without_channels(shape: Shape) -> Hashable:
    """What a stem keeps under other input channels; none for a vector."""
    return (shape[0], *shape[2:]) if len(shape) > 1 else None


def _name_without_kind(name: str) -> tuple[str, ...]:
    """The words and numbers that `block2/conv3` and `block2_bn3` share."""
    return tuple(re.findall(r"[a-z]+|\d+", _KIND_WORDS.sub(" ", name).lower()))


def _count_shared_scopes(norm: str, kernel: str) -> int:
    norm_scopes = re.split(r"[/.]", norm)[:-1]
    count = 0
    for scope, part in zip(norm_scopes, re.split(r"[/.]", kernel), strict=False):
        if scope != part:
            break
        count += 1
    return count


def _group_by(names: list[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return groups


def _find_residuals(graph: Graph) -> Iterator[_Residual]:
    """The sums with layers on both sides. The side with fewer is the shortcut."""
    for node in graph.nodes:
        if isinstance(node.op, ops.Add) and len(node.inputs) == 2:
            left, right = (graph.ancestors([name]) for name in node.inputs)
            sides = [[name for name in graph.layers if name in side] for side in (left - right, right - left)]
            shortcut, branch = sorted(sides, key=len)
            if 0 < len(shortcut) < len(branch):
                yield _Residual(shortcut, branch)


def _arrangements(graph: Graph, residuals: list[_Residual]) -> Iterator[list[str]]:
    """The layers with every shortcut after its branch, before it, or before its last conv, as Keras lists them."""
    for place in ("after", "before", "before its last conv"):
        order = list(graph.layers)
        for shortcut, branch in residuals:
            order = [name for name in order if name not in shortcut]
            if place == "after":
                index = order.index(branch[-1]) + 1
            elif place == "before":
                index = order.index(branch[0])
            else:
                kernels = [name for name in branch if kind_of(graph[name].op) != "batch_norm"] or branch
                index = order.index(kernels[-1])
            order[index:index] = shortcut
        yield order

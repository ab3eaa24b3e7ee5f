"""Rewriting a Graph and its weights by rules. A rule is a pattern, a check and a replacement."""

from collections.abc import Callable, Iterable
from types import UnionType

from attrs import evolve, field, frozen

from zoo.base.arrays import Array, Weights
from zoo.graph.graph import Graph, Node
from zoo.graph.ops import Op
from zoo.graph.values import ValueType


@frozen
class Pattern:
    """A node whose op is of a class, and whose first inputs match further patterns. A Match has it under `label`."""

    label: str
    op: type | UnionType
    inputs: tuple["Pattern", ...] = ()


@frozen(eq=False)
class Replacement:
    """What takes the place of a pattern's last node: its readers read `value` from now on.

    A node of `nodes` that has a matched node's name replaces it. Any other is new, and runs where the last one ran.
    `weights` are new or changed tensors, under canonical names. Matched nodes that nothing reads any more are removed.
    """

    value: str
    nodes: tuple[Node, ...] = ()
    weights: Weights = field(factory=dict)


@frozen(eq=False)
class Match:
    """The nodes that fit a pattern, by label, and what a rule may ask about the graph around them."""

    nodes: dict[str, Node]
    _draft: "_Draft"

    def __getitem__(self, label: str) -> Node:
        return self.nodes[label]

    def node(self, name: str) -> Node:
        """Any node of the graph, by its own name."""
        return self._draft.nodes[name]

    def unused_name(self, name: str) -> str:
        """For a new node: this name, or one like it."""
        while name in self._draft.types:
            name += "_"
        return name

    def type_of(self, name: str) -> ValueType:
        return self._draft.types[name]

    def type(self, label: str) -> ValueType:
        return self.type_of(self[label].name)

    def readers(self, label: str) -> list[Node]:
        return [self._draft.nodes[name] for name in self._draft.readers[self[label].name]]

    def is_output(self, label: str) -> bool:
        return self[label].name in self._draft.outputs

    def is_feature(self, label: str) -> bool:
        return self[label].name in self._draft.features

    def tensors(self, label: str) -> dict[str, Array]:
        """The node's weights, by role."""
        node = self[label]
        return {role: self._draft.weights[node.tensor(role)] for role in self._draft.roles(node)}


class Steps:
    """Collects the new nodes of a Replacement, which are named after a matched one."""

    def __init__(self, match: Match, name: str) -> None:
        self._match = match
        self._name = name
        self._nodes: list[Node] = []
        self._weights: Weights = {}

    def add(self, op: Op, *inputs: str, **tensors: Array) -> str:
        """The new node's name. `tensors` are its weights, by role."""
        node = Node(self._match.unused_name(f"{self._name}_part{len(self._nodes)}"), op, inputs)
        self._nodes.append(node)
        self._weights |= {node.tensor(role): array for role, array in tensors.items()}
        return node.name

    def finish(self) -> Replacement:
        """The last node has the value."""
        return Replacement(self._nodes[-1].name, tuple(self._nodes), self._weights)


@frozen
class Rule:
    """Where `pattern` fits and `check` agrees, `replace` gives nodes that compute the same value."""

    pattern: Pattern
    check: Callable[[Match], bool]
    replace: Callable[[Match], Replacement]


def rewrite(graph: Graph, weights: Weights, rules: Iterable[Rule]) -> tuple[Graph, Weights]:
    """Apply each rule in turn, at every node from the first to the last. The arguments stay as they are."""
    rewritten, new_weights, _ = rewrite_tracking(graph, weights, rules)
    return rewritten, new_weights


def rewrite_tracking(graph: Graph, weights: Weights, rules: Iterable[Rule]) -> tuple[Graph, Weights, dict[str, str]]:
    """The same, and for each node whose readers were sent elsewhere, the node that has its value now."""
    draft = _Draft(graph, weights)
    for rule in rules:
        draft.sweep(rule)
    rewritten = evolve(
        graph,
        nodes=tuple(draft.nodes[name] for name in draft.order),
        outputs=draft.outputs,
        heads=draft.heads,
        features=draft.features,
    )
    moved: dict[str, str] = {}
    for old, new in reversed(draft.redirections):
        moved[old] = moved.get(new, new)
    return rewritten, draft.weights, moved


class _Draft:
    """A graph that is changed in place. Making a frozen Graph for each match would take quadratic time."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        self.nodes = {node.name: node for node in graph.nodes}
        self.order = dict.fromkeys(self.nodes)  # an ordered set
        self.types = dict(graph.types)
        self.readers = {name: [node.name for node in nodes] for name, nodes in graph.readers.items()}
        self.weights = dict(weights)
        self.outputs = graph.outputs
        self.heads = graph.heads
        self.features = graph.features
        self.redirections: list[tuple[str, str]] = []

    def roles(self, node: Node) -> list[str]:
        return list(node.op.params(self.types[node.inputs[0]]))

    def sweep(self, rule: Rule) -> None:
        # The order is laid down anew, so that a new node lands where the sweep stands.
        waiting, self.order = self.order, {}
        for name in waiting:
            matched = self._bind(rule.pattern, name)
            if matched and rule.check(match := Match(matched, self)):
                self._replace(name, matched.values(), rule.replace(match))
            if name in self.nodes:
                self.order[name] = None

    def _bind(self, pattern: Pattern, name: str) -> dict[str, Node] | None:
        """The nodes by label, the last first; or None if the pattern does not fit."""
        node = self.nodes.get(name)
        if node is None or not isinstance(node.op, pattern.op) or len(node.inputs) < len(pattern.inputs):
            return None
        matched = {pattern.label: node}
        for inner, source in zip(pattern.inputs, node.inputs, strict=False):
            more = self._bind(inner, source)
            # A label that stands twice in a pattern means one node.
            if more is None or any(matched.get(label, other) is not other for label, other in more.items()):
                return None
            matched |= more
        return matched

    def _replace(self, last: str, matched: Iterable[Node], replacement: Replacement) -> None:
        if any(last in node.inputs for node in replacement.nodes):
            self.order[last] = None
        former_inputs = self.nodes[last].inputs
        for node in replacement.nodes:
            self._put(node)
            self.order[node.name] = None
        self.weights |= replacement.weights
        if replacement.value != last:
            self._redirect(last, replacement.value, spared={node.name for node in replacement.nodes})
        for name in (*(node.name for node in matched), *former_inputs):
            self._remove_if_unread(name)

    def _put(self, node: Node) -> None:
        if node.name in self.nodes:
            self._disconnect(self.nodes[node.name])
        self.nodes[node.name] = node
        self.types[node.name] = node.op.output(*(self.types[name] for name in node.inputs))
        self.readers.setdefault(node.name, [])
        for name in node.inputs:
            self.readers[name].append(node.name)

    def _disconnect(self, node: Node) -> None:
        for name in node.inputs:
            self.readers[name].remove(node.name)

    def _redirect(self, old: str, new: str, spared: set[str]) -> None:
        def redirected(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new if name == old else name for name in names)

        for reader in [self.nodes[name] for name in dict.fromkeys(self.readers[old]) if name not in spared]:
            self._put(evolve(reader, inputs=redirected(reader.inputs)))
        self.redirections.append((old, new))
        self.outputs = redirected(self.outputs)
        if self.roles(self.nodes[old]) and not self.readers[old]:  # a layer that is replaced hands on its mark
            self.heads = redirected(self.heads)
        self.features = redirected(self.features)

    def _remove_if_unread(self, name: str) -> None:
        if name not in self.nodes or self.readers[name] or name in (*self.outputs, *self.features):
            return
        node = self.nodes.pop(name)
        self.order.pop(name, None)
        self._disconnect(node)
        for role in self.roles(node):
            del self.weights[node.tensor(role)]
        for source in node.inputs:
            self._remove_if_unread(source)

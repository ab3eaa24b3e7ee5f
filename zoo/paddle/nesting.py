"""Where each node of a Graph lies in the tree of sublayers.

A node lies where its dotted name says. But names are stored, and many a layer without parameters is named outside the
block that it belongs to. Such a layer is moved, which changes nothing in a `state_dict`.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping

from zoo.graph import ops
from zoo.graph.graph import Graph, Node

Path = tuple[str, ...]

# Our families name these layers before a scope, and timm and torchvision have them inside it, or the other way round.
_FIRST_INSIDE = {("globalpool", "head"), ("avgpool", "downsample")}
_LAST_BEFORE = ("classifier", "flatten")


def nest(graph: Graph) -> dict[str, Path]:
    """The path of each node, in the order that they run."""
    tree = _Tree(graph)
    _follow_conventions(tree)
    _close_unnamed_blocks(tree)
    _fill_gaps(tree)
    return tree.paths


def scopes_of(paths: Mapping[str, Path]) -> dict[Path, list[str]]:
    """The nodes under each scope, outer scopes first. A node is no scope, though others may be named under it."""
    members = defaultdict(list)
    for name, path in paths.items():
        for depth in range(1, len(path)):
            members[path[:depth]].append(name)
    nodes = set(paths.values())
    return {scope: names for scope, names in members.items() if scope not in nodes}


def find_strays(graph: Graph) -> set[str]:
    """The unnamed layers and gates, of which nothing tells whether they end the block before them."""
    return {name for name in _unnamed_nodes(graph) if name in graph.layers or isinstance(graph[name].op, ops.Multiply)}


class _Tree:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.paths = {node.name: tuple(node.name.split(".")) for node in graph.nodes}
        self._parents = {path[:depth] for path in self.paths.values() for depth in range(1, len(path))}
        self._taken = self._parents | set(self.paths.values())

    def scope(self, name: str) -> Path:
        return self.paths[name][:-1]

    def is_inside(self, name: str, scope: Path) -> bool:
        return name in self.paths and self.scope(name)[: len(scope)] == scope

    def can_move(self, name: str) -> bool:
        return name not in self.graph.layers and self.paths[name] not in self._parents

    def move(self, name: str, scope: Path) -> None:
        if not self.can_move(name) or scope == self.scope(name):
            return
        key = self.paths[name][-1]
        while (*scope, key) in self._taken:
            key += "_"
        self.paths[name] = (*scope, key)
        self._taken.add((*scope, key))


def _follow_conventions(tree: _Tree) -> None:
    for node in tree.graph.nodes:
        if isinstance(node.op, ops.Grid):  # `features_only` names it after the tokens that it reads
            tree.move(node.name, ())
    for node, following in itertools.pairwise(tree.graph.nodes):
        if following.inputs != (node.name,):
            continue
        path, next_scope = tree.paths[node.name], tree.scope(following.name)
        if next_scope and next_scope[:-1] == path[:-1] and (path[-1], next_scope[-1]) in _FIRST_INSIDE:
            tree.move(node.name, next_scope)
        elif path[-2:] == _LAST_BEFORE and not tree.is_inside(node.inputs[0], path[:-1]):
            tree.move(node.name, path[:-2])


def _close_unnamed_blocks(tree: _Tree) -> None:
    """Some sources name only their tensors, so a block's residual add and last activation are `add_3` and `relu_7`."""
    graph = tree.graph
    unnamed = _unnamed_nodes(graph)
    scopes = scopes_of(tree.paths)
    for previous, node in itertools.pairwise(graph.nodes):
        if node.name not in unnamed or graph.readers[previous.name] != [node] or previous.name in graph.outputs:
            continue
        if isinstance(node.op, ops.Activation | ops.Clip):
            tree.move(node.name, tree.scope(previous.name))
        elif isinstance(node.op, ops.Add):
            tree.move(node.name, _residual_block(tree, scopes, node, tree.scope(previous.name)))


def _unnamed_nodes(graph: Graph) -> set[str]:
    """An importer counts them from 1, where the Builder leaves the first without a count.

    There are none where the source names its activations, since a node outside every scope is then meant to be.
    """
    if any("." in node.name for node in graph.nodes if isinstance(node.op, ops.Activation)):
        return set()
    counted = [match for node in graph.nodes if (match := re.fullmatch(r"(\w+)_\d+", node.name))]
    return {match[0] for match in counted if match[1] not in graph.types}


def _residual_block(tree: _Tree, scopes: Mapping[Path, list[str]], add: Node, scope: Path) -> Path:
    """The scope around this one that makes or reads all that is added."""

    def touches(name: str) -> bool:
        users = [name, *(reader.name for reader in tree.graph.readers[name])]
        return any(tree.is_inside(user, scope) for user in users)

    while scope and not all(map(touches, add.inputs)):
        scope = scope[:-1]
    # In features.3.conv, which is all that features.3 has, `conv` is the branch and the numbered scope is the block.
    while scope in scopes and not scope[-1][-1].isdigit() and scopes.get(scope[:-1]) == scopes[scope]:
        scope = scope[:-1]
    return scope


def _fill_gaps(tree: _Tree) -> None:
    """A scope takes in the layers of the scopes around it that run between its own, if it then runs in one piece."""
    order = list(tree.paths)
    places = {name: place for place, name in enumerate(order)}
    for scope, names in scopes_of(tree.paths).items():
        span = order[places[names[0]] : places[names[-1]]]
        strangers = [name for name in span if not tree.is_inside(name, scope)]
        around = {scope[:depth] for depth in range(len(scope))}
        if all(tree.can_move(name) and tree.scope(name) in around for name in strangers):
            for name in strangers:
                tree.move(name, scope)

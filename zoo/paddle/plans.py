"""What a model and each of its stages take, call and give."""

import itertools
from collections.abc import Sequence

from attrs import frozen

from zoo.graph import ops
from zoo.graph.graph import Graph, Node
from zoo.paddle.nesting import Path, find_strays, nest, scopes_of


@frozen
class Step:
    """A call of the sublayer at `path`, which is a node's layer or a stage. Values go by the Graph's names."""

    path: Path
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    work: "Node | Plan"


@frozen
class Plan:
    """The steps of a model, or of a scope that can be called.

    `holders` are the paths of the scopes on the way to a step that cannot. `batch_values` are values from outside of
    which only the batch's size is read, so that any input can stand for them. `sizes` has, for each input, the height
    and width that it must have, where no layer would notice others.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: tuple[Step, ...]
    holders: tuple[Path, ...]
    batch_values: tuple[str, ...]
    sizes: tuple[tuple[int, ...] | None, ...]

    def __deepcopy__(self, memo: object) -> "Plan":
        return self

    @property
    def is_line(self) -> bool:
        """Whether each step calls a child, on the one output of the step before it."""
        ends = [self.inputs, *(step.outputs for step in self.steps)]
        return all(
            len(step.path) == len(step.inputs) == 1 and step.inputs == end
            for step, end in zip(self.steps, ends, strict=False)
        )


class Planner:
    """`paths` places the nodes. `stages` has a plan for each scope that can be called, and `obstacles` says for each
    other scope why not."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.paths = nest(graph)
        self.stages: dict[Path, Plan] = {}
        self.obstacles: dict[Path, str] = {}
        places = {node.name: place for place, node in enumerate(graph.nodes)}
        strays = find_strays(graph)
        for scope, names in reversed(scopes_of(self.paths).items()):
            nodes = graph.nodes[places[names[0]] : places[names[-1]] + 1]
            members = set(names)
            if stranger := next((node.name for node in nodes if node.name not in members), None):
                self.obstacles[scope] = f"{stranger}, which is no part of it, runs between its layers"
            elif stray := next((node.name for node in graph.readers[names[-1]] if node.name in strays), None):
                self.obstacles[scope] = f"its source does not say whether {stray}, which follows it, is a part of it"
            elif outputs := tuple(name for name in names if self._leaves(name, members)):
                self.stages[scope] = self._plan(scope, nodes, outputs)
            else:
                self.obstacles[scope] = "nothing reads its result"
        self.model = self._plan((), graph.nodes, graph.outputs)

    def _leaves(self, name: str, members: set[str]) -> bool:
        readers = self._graph.readers[name]
        return name in self._graph.outputs or any(reader.name not in members for reader in readers)

    def _plan(self, scope: Path, nodes: Sequence[Node], outputs: tuple[str, ...]) -> Plan:
        members = {node.name for node in nodes}
        reads = [(name, node) for node in nodes for name in node.inputs if name not in members]
        numbers_read = [name for name, node in reads if not isinstance(node.op, ops.Table)]
        inputs = tuple(dict.fromkeys(numbers_read or [reads[0][0]]))
        batch_values = tuple(dict.fromkeys(name for name, _ in reads if name not in inputs))

        steps = []
        for path, group in itertools.groupby(nodes, lambda node: self._callee(scope, node)):
            if stage := self.stages.get(path):
                steps.append(Step(path[len(scope) :], stage.inputs, stage.outputs, stage))
            else:
                [node] = group
                steps.append(Step(path[len(scope) :], node.inputs, (node.name,), node))
        ways = dict.fromkeys(step.path[:depth] for step in steps for depth in range(1, len(step.path)))
        holders = tuple(way for way in ways if scope + way in self.obstacles)

        is_rigid = self._graph.fixed_size and any(map(_hides_a_wrong_size, nodes))
        sizes = tuple(self._size(name) if is_rigid else None for name in inputs)
        return Plan(".".join(scope) or "this model", inputs, outputs, tuple(steps), holders, batch_values, sizes)

    def _callee(self, scope: Path, node: Node) -> Path:
        """What a scope calls to run a node: the outermost stage below it that has the node, or the node's layer."""
        path = self.paths[node.name]
        return next((path[:depth] for depth in range(len(scope) + 1, len(path)) if path[:depth] in self.stages), path)

    def _size(self, name: str) -> tuple[int, ...] | None:
        value = self._graph.types[name]
        return value.shape[1:] if value.kind == "map" else None


def _hides_a_wrong_size(node: Node) -> bool:
    return node.sized or isinstance(node.op, ops.Resample | ops.Take | ops.ToTensor)

"""Which layers can compute in int8, and which values must be rounded for that."""

from collections import Counter

from attrs import frozen

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.spec import ModelSpec

_CLAMPS = (ops.Activation("relu"), ops.Activation("relu6"))  # an int8 conv applies these as it rounds
_PICKS = ops.MaxPool | ops.Pad | ops.Shuffle | ops.Slice | ops.Take | ops.Flatten | ops.Expand


@frozen(eq=False)
class Sites:
    """`inputs` has the value that each layer reads, for the layers that can be int8. It must be rounded for that.

    `outputs` has what each of those convs gives. ONNX Runtime and LiteRT use an int8 kernel only if that is rounded
    too, and else compute the same numbers in float32.

    A value that only picks numbers from another one lies on the same grid, and loses nothing more. `roots` gives each
    value the one that sets its grid. `ends` are the values in which the error is measured.
    """

    inputs: dict[str, str]
    outputs: dict[str, str]
    roots: dict[str, str]
    ends: tuple[str, ...]


def find_sites(spec: ModelSpec, graph: Graph) -> Sites:
    """`graph` is the spec's own for inference.

    The last layers stay in float32. They take little time, and what they read is largest for the pictures that the
    model is surest of, of which the calibration may have none.
    """
    last_layers = _find_last_layers(graph)
    candidates = [name for name in own_layers(graph) if name not in (*last_layers, *graph.outputs)]
    inputs = {name: graph[name].inputs[0] for name in candidates if _has_int8_kernel(graph, name)}
    outputs = {name: _after_clamp(graph, name) for name in inputs if isinstance(graph[name].op, ops.Conv)}
    values = dict.fromkeys((*inputs.values(), *outputs.values()))
    roots = {value: _find_root(graph, value, set(values)) for value in values}
    scores = _find_scores(graph) if spec.task.HAS_HEAD else ()
    return Sites(inputs, outputs, roots, scores or graph.outputs)


def _has_int8_kernel(graph: Graph, name: str) -> bool:
    op = graph[name].op
    return isinstance(op, ops.Conv) or (isinstance(op, ops.Dense) and graph.types[name].kind != "map")


def own_layers(graph: Graph) -> list[str]:
    """The nodes whose weights no other node uses."""
    users = Counter(node.owner for node in graph.nodes)
    return [name for name in graph.layers if users[graph[name].owner] == 1]


def _find_last_layers(graph: Graph) -> tuple[str, ...]:
    """The convs and dense layers that no other one follows."""
    layers = [name for name in graph.layers if graph.has_kernel(name)]
    followed = graph.ancestors(graph[name].inputs[0] for name in layers)
    return tuple(name for name in layers if name not in followed)


def _find_scores(graph: Graph) -> tuple[str, ...]:
    """The layers that the outputs are worked out from. A softmax or a box's decoding would distort their errors."""
    reached = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.name in reached and not graph.has_kernel(node.name):
            reached.update(node.operands)
    return tuple(name for name in graph.layers if name in reached and graph.has_kernel(name))


def _after_clamp(graph: Graph, conv: str) -> str:
    reader = graph.only_reader(conv)
    return reader.name if reader and reader.op in _CLAMPS else conv


def _find_root(graph: Graph, value: str, candidates: set[str]) -> str:
    root = value
    while value != INPUT and _only_picks(graph[value].op):
        value = graph[value].inputs[0]
        if value in candidates:
            root = value
    return root


def _only_picks(op: ops.Op) -> bool:
    return isinstance(op, _PICKS) or (isinstance(op, ops.Upsample) and op.method == "nearest")

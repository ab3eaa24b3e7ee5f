"""The layers that stay float32 in a model that computes in 16 bits."""

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.task_records import FeatureMaps, TaskRecord


def find_head(graph: Graph, task: TaskRecord) -> set[str]:
    """For each output, the last layer with weights and all after it. An imported model may have no head marked.

    Feature maps are left out: they are large, and the user's own layers go on from them in 16 bits.
    """
    maps = {name for name in graph.outputs if graph.types[name].kind == "map"}
    outputs = set(graph.outputs) - maps if isinstance(task, FeatureMaps) else set(graph.outputs)
    weighted = [graph[name] for name in graph.layers if not isinstance(graph[name].op, ops.Table)]
    trunk = graph.ancestors(source for node in weighted for source in node.inputs)
    last_layers = graph.ancestors(outputs) - trunk
    return {*graph.heads, *last_layers, *outputs} - {INPUT}


def find_float32_layers(graph: Graph, head: set[str]) -> set[str]:
    """What follows the head or an argmax, whose places 16 bits cannot count; and the tables and sharers of those."""
    owners = {graph[name].owner for name in head}
    owners |= {node.name for node in graph.nodes if isinstance(node.op, ops.Reduce) and node.op.function == "argmax"}
    while True:
        names: set[str] = set()
        for node in graph.nodes:
            follows = names.intersection(node.inputs) and not isinstance(node.op, ops.Table)
            if follows or node.owner in owners:
                names.add(node.name)
        sources = {source for name in names for source in graph[name].inputs if source != INPUT}
        names |= {source for source in sources if isinstance(graph[source].op, ops.Table)}
        if (reached := {graph[name].owner for name in names}) == owners:
            return names
        owners = reached

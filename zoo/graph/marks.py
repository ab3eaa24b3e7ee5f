"""Finding a graph's heads and feature maps from its shape alone, so that imported models have them too."""

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph


def find_heads(graph: Graph) -> tuple[str, ...]:
    """The conv or dense layer that sets the width of each output; none unless every output has one."""
    heads = []
    for output in graph.outputs:
        name = output
        while name != INPUT and name not in graph.layers and len(graph[name].inputs) == 1:
            name = graph[name].inputs[0]
        if name == INPUT or not isinstance(graph[name].op, ops.Conv | ops.Dense):
            return ()
        if graph.shapes[name][0] != graph.shapes[output][0]:
            return ()
        heads.append(name)
    return tuple(heads)


def find_features(graph: Graph) -> tuple[str, ...]:
    """At each stride, the last map before the heads through which all of the computation passes."""
    position = {node.name: index for index, node in enumerate(graph.nodes)}
    last: dict[float, str] = {}
    reach = max(position[reader.name] for reader in graph.readers[INPUT])
    learnt = False
    for index, node in enumerate(graph.nodes):
        if node.name in graph.heads:
            break
        learnt = learnt or node.name in graph.layers
        if learnt and reach <= index and node.name in graph.strides and not isinstance(node.op, ops.Pad):
            last[graph.strides[node.name]] = node.name
        reach = max([reach, *(position[reader.name] for reader in graph.readers[node.name])])
    return tuple(last[stride] for stride in sorted(last))

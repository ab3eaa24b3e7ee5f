"""Finding a graph's heads and feature maps from its structure alone, so that imported models have them too."""

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph


def find_heads(graph: Graph) -> tuple[str, ...]:
    """The conv or dense layer that sets the width of each output; none unless every output has one."""
    heads = []
    for output in graph.outputs:
        name = output
        while name != INPUT and name not in graph.layers and len(graph[name].inputs) == 1:
            name = graph[name].inputs[0]
        if not graph.has_kernel(name) or graph.types[name].channels != graph.types[output].channels:
            return ()
        heads.append(name)
    return tuple(heads)


def find_features(graph: Graph) -> tuple[str, ...]:
    """At each stride, the last map before the heads through which all of the computation passes."""
    position = {node.name: index for index, node in enumerate(graph.nodes)}

    def last_use(name: str) -> int:
        return max((position[reader.name] for reader in graph.readers[name]), default=0)

    by_stride: dict[float, str] = {}
    earlier_values_end = last_use(INPUT)  # the last node that reads any value made so far
    past_first_layer = False
    for index, node in enumerate(graph.nodes):
        if node.name in graph.heads:
            break
        past_first_layer = past_first_layer or node.name in graph.layers
        is_bypassed = earlier_values_end > index
        if past_first_layer and not is_bypassed and node.name in graph.strides and not isinstance(node.op, ops.Pad):
            by_stride[graph.strides[node.name]] = node.name
        earlier_values_end = max(earlier_values_end, last_use(node.name))
    return tuple(by_stride[stride] for stride in sorted(by_stride))

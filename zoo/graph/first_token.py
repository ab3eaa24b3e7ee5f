"""Where only the class token is read, the last block of a transformer need not finish the others.

It is for the frameworks' runtimes. OpenVINO crashes while it compiles the result for one thread.
"""

from attrs import evolve

from zoo.graph import ops
from zoo.graph.graph import Graph, Node

_EACH_TOKEN_ALONE = ops.Dense | ops.LayerNorm | ops.Activation | ops.Add


def taking_first_token_early(graph: Graph) -> Graph:
    """The same outputs from the same weights. The graph has no features, which would need every token."""
    early: set[str] = set()  # the nodes whose first token is all that is read of them
    for node in reversed(graph.nodes):
        readers = graph.readers[node.name]
        feeds_only_first = all(reader.name in early or isinstance(reader.op, ops.FirstToken) for reader in readers)
        has_tokens = graph.types[node.name].kind == "tokens" and node.name not in graph.outputs
        if has_tokens and readers and feeds_only_first and isinstance(node.op, _EACH_TOKEN_ALONE):
            early.add(node.name)

    nodes: list[Node] = []
    firsts = {name: name for name in early}  # the vector that has each value's first token
    for node in graph.nodes:
        if node.name in early:
            for source in node.inputs:
                if source not in firsts:
                    firsts[source] = graph.unused_name(f"{source}_first")
                    nodes.append(Node(firsts[source], ops.FirstToken(), (source,)))
            nodes.append(evolve(node, inputs=tuple(firsts[source] for source in node.inputs)))
        elif isinstance(node.op, ops.FirstToken) and node.inputs[0] in early:
            nodes.append(evolve(node, op=ops.Dropout(0.0)))  # which keeps its name, and does nothing
        else:
            nodes.append(node)
    return evolve(graph, nodes=tuple(nodes), features=())

"""`--raw-pixels`: the channel order and the scaling of the preprocessing, as the first layers of an export."""

import numpy as np
from attrs import evolve

from zoo.backends.export_format import PIXELS, Artifact
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.spec import Preprocessing, without_scaling


def taking_pixels(artifact: Artifact) -> Artifact:
    """The artifact for uint8 RGB pictures of the input's size. Its preprocessing is what is left for the user."""
    spec, rounding = artifact.spec, artifact.rounding
    graph = spec.graph
    nodes = _make_nodes(graph, spec.preprocessing)
    scaled = nodes[-1].name if nodes else INPUT
    for node in graph.nodes:
        nodes.append(evolve(node, inputs=tuple(scaled if name == INPUT else name for name in node.inputs)))
    if rounding:
        grids = {scaled if name == INPUT else name: grid for name, grid in rounding.grids.items()}
        rounding = evolve(rounding, grids=grids)
    spec = evolve(spec, graph=evolve(graph, nodes=tuple(nodes)), preprocessing=without_scaling(spec.preprocessing))
    return evolve(artifact, spec=spec, rounding=rounding, input_dtype=PIXELS)


def _make_nodes(graph: Graph, how: Preprocessing) -> list[Node]:
    """The last gives what the graph took as its input."""
    nodes: list[Node] = []

    def add(name: str, op: ops.Op, *inputs: str) -> str:
        nodes.append(Node(graph.unused_name(f"pixels.{name}"), op, inputs))
        return nodes[-1].name

    x, channels = INPUT, graph.input_shape[0]
    if how.channel_order == "bgr" and channels > 1:
        planes = [add(f"plane{index}", ops.Slice(0, index, index + 1), x) for index in range(channels)]
        x = add("bgr", ops.Concat(), *reversed(planes))
    scale, offset = how.scale / np.array(how.std), -np.array(how.mean) / np.array(how.std)
    if (scale != 1).any() or offset.any():
        add("scaled", ops.Rescale(tuple(scale.tolist()), tuple(offset.tolist())), x)
    return nodes

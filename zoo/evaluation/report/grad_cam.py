"""Grad-CAM (Selvaraju et al., 2017), for either backend.

A backend's Trainer gives the gradients of variables only. So a variable of zeros, the probe, is added to the layer that
is explained: its gradient is that of the layer.
"""

from collections.abc import Mapping

import numpy as np
from attrs import evolve, frozen

from zoo.backends.protocol import Backend
from zoo.base.arrays import Array, Weights, relayout
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.data.preprocessing import Region
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.optimize import DROP_DROPOUT
from zoo.graph.rewrite import rewrite
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.task_records import FeatureMaps
from zoo.graph.values import ZEROS

_MOST_EXTRA_TOKENS = 8  # before the patches: for the class, for distillation, and registers


@frozen
class Layer:
    """A value with a vector for each cell of a grid over the input."""

    name: str
    grid: tuple[int, int]  # rows and columns
    covered: Region  # in the input's pixels


class GradCam:
    """Close it after use. Raises ZooError if the model has no layer to explain."""

    def __init__(self, backend: Backend, spec: ModelSpec, weights: Weights) -> None:
        graph, weights = rewrite(_ending_at_logits(spec.graph), weights, [DROP_DROPOUT])
        self.layer = find_layer(graph)
        self._kind = graph.types[self.layer.name].kind
        self._width = graph.output_types[0].channels
        self._data_format = backend.DATA_FORMAT
        self._activations = np.zeros(0)
        graph, self._probe = _with_probe(graph, self.layer.name)
        built = BuiltSpec(ModelSpec(graph, FeatureMaps(), spec.preprocessing, name=spec.name), self._data_format)
        zeros = np.zeros(graph.params[self._probe].shape, np.float32)
        loss = Loss(self._score, {"direction": (self._width,)})
        frozen_layers = [name for name in graph.layers if name != self._probe]
        self._trainer = backend.Trainer(built, weights | {self._probe: zeros}, loss, frozen_layers, "float32", False)

    def heat(self, image: Array, direction: Array) -> Array:
        """What raises the logits' product with `direction`, for one input of (height, width, channels).

        The result has the shape of the layer's grid. Its largest number is 1, unless all are 0.
        """
        batch = relayout(image[None], "NHWC", self._data_format)
        _, gradients = self._trainer.gradients(batch, {"direction": direction[None].astype(np.float32)}, 0)
        gradient = self._trainer.to_canonical(self._probe, self._trainer.xp.numpy(gradients[self._probe]))
        if self._kind == "map":
            gradient = self._as_grid(relayout(gradient[None], "NCHW", "NHWC"))
            activations = self._as_grid(relayout(self._activations, self._data_format, "NHWC"))
        else:
            gradient, activations = self._as_grid(gradient), self._as_grid(self._activations)
        heat = np.maximum(activations @ gradient.mean((0, 1)), 0)
        if not np.isfinite(heat).all():
            raise ZooError("the model's gradients are not finite.")
        return np.asarray(heat / heat.max() if heat.any() else heat)

    def close(self) -> None:
        self._trainer.close()

    def _score(self, xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        logits, activations = outputs
        self._activations = xp.numpy(activations)
        return {"score": xp.sum(xp.reshape(logits, [1, self._width]) * targets["direction"])}

    def _as_grid(self, values: Array) -> Array:
        """(rows, columns, channels), from one example with channels last. Tokens that are no patches come first."""
        rows, columns = self.layer.grid
        vectors = values.reshape(-1, values.shape[-1]).astype(np.float64)
        return vectors[-rows * columns :].reshape(rows, columns, -1)


def find_layer(graph: Graph) -> Layer:
    """The last map; or in a transformer, whose answer reads no later patch, the norm before the last attention."""
    learnt: set[str] = set()
    for node in graph.nodes:
        if graph.has_kernel(node.name) or (learnt.intersection(node.inputs) and not isinstance(node.op, ops.Table)):
            learnt.add(node.name)
    names = [node.name for node in graph.nodes if node.name in learnt]
    maps = [name for name in names if graph.types[name].kind == "map" and not graph.types[name].is_one_place]
    if not maps:
        raise ZooError("the model has no feature map of more than one cell.")
    last_map = maps[-1]
    _, rows, columns = graph.shapes[last_map]
    attentions = [name for name in names[names.index(last_map) :] if _is_attention(graph, name)]
    name = _tokens_before(graph, attentions[-1], rows * columns) if attentions else last_map
    return Layer(name, (rows, columns), _covered_region(graph, last_map))


def _is_attention(graph: Graph, name: str) -> bool:
    """Our own op, or an imported model's product of a softmax."""
    node = graph[name]
    if isinstance(node.op, ops.MatMul):
        return any(isinstance(graph[source].op, ops.Softmax) for source in graph.ancestors([name]) - {INPUT})
    return isinstance(node.op, ops.Attention)


def _tokens_before(graph: Graph, attention: str, num_patches: int) -> str:
    """What the attention's queries, keys and values are made from."""
    earlier = graph.ancestors([attention])
    projections = [node for node in graph.nodes if node.name in earlier and isinstance(node.op, ops.Dense)]
    if projections:
        tokens = graph.input_type(projections[-1].name)
        length = tokens.shape[1 - tokens.channel_axis] if len(tokens.shape) == 2 else 0
        if 0 <= length - num_patches <= _MOST_EXTRA_TOKENS:
            return projections[-1].inputs[0]
    raise ZooError("we cannot tell where in the picture the tokens of the model's last attention lie.")


def _covered_region(graph: Graph, name: str) -> Region:
    """All of the input, unless the model crops it on the way to this map."""
    spans = [(0.0, 1.0), (0.0, 1.0)]  # down and across, as shares of the value that the walk has reached
    while name != INPUT:
        node = graph[name]
        source = max(node.inputs, key=lambda each: np.prod(graph.shapes[each]))  # not a gate or a constant
        if isinstance(node.op, ops.Slice) and graph.types[source].kind == "map" and node.op.axis > 0:
            length = graph.shapes[source][node.op.axis]
            start, stop, _ = slice(node.op.start, node.op.stop).indices(length)
            low, high = spans[node.op.axis - 1]
            spans[node.op.axis - 1] = (start + low * (stop - start)) / length, (start + high * (stop - start)) / length
        name = source
    (top, bottom), (left, right) = spans
    _, height, width = graph.input_shape
    return left * width, top * height, right * width, bottom * height


def _ending_at_logits(graph: Graph) -> Graph:
    """A softmax or a sigmoid has next to no gradient where the model is sure."""
    last = graph[graph.logits()]
    while isinstance(last.op, ops.Softmax | ops.Dropout) and last.inputs[0] != INPUT:
        last = graph[last.inputs[0]]
    return graph.ending_at([last.name])


def _with_probe(graph: Graph, layer: str) -> tuple[Graph, str]:
    """A graph that gives the logits and the layer; and the name of its probe."""
    value = graph.types[layer]
    probe, probed = graph.unused_name("probe"), graph.unused_name("probed")
    if value.kind == "tokens":
        probed = probe
        added = [Node(probe, ops.Position(ZEROS), (layer,))]
    else:
        table = ops.Table(ZEROS, value.shape, is_map=value.kind == "map")
        added = [Node(probe, table, (layer,)), Node(probed, ops.Add(), (layer, probe))]
    nodes = []
    for node in graph.nodes:
        nodes.append(evolve(node, inputs=tuple(probed if name == layer else name for name in node.inputs)))
        if node.name == layer:
            nodes += added
    return Graph(graph.input_shape, tuple(nodes), (graph.outputs[0], layer)), probe

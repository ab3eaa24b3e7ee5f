"""A ModelSpec as a Paddle layer, and its weights to and from canonical form."""

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.base.arrays import Array, Weights, narrowed
from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.graph.graph import Graph, Node
from zoo.graph.ranks import with_few_axes
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.values import Param
from zoo.paddle.ops import Site, lower
from zoo.weights.matching.own_names import PADDLE_SUFFIXES, RENAMED

_TRANSPOSED_KINDS = ("dense", "transposed_conv")


class Scope(nn.Layer):
    """Holds the layers whose dotted names share a beginning."""


class Network(nn.Layer):
    """Runs a Graph. Each node is a sublayer under its dotted name, so `model.fc` and `state_dict()` read as usual."""

    def __init__(self, built: BuiltSpec, for_program: bool = False) -> None:
        super().__init__()
        self._built = built
        self._graph = graph = with_few_axes(built.spec.graph)
        layers = {
            node.name: lower(node.op, Site(graph.input_type(node.name), built.data_format, for_program))
            for node in graph.nodes
        }
        self._hides_a_wrong_size = _hides_a_wrong_size(graph)
        _share_parameters(graph, layers)
        for name in layers:
            self._attach(name, layers)

    def _attach(self, name: str, layers: dict[str, nn.Layer]) -> None:
        """Add what is missing on the way to a dotted name: a node's layer where one has that name, or else a Scope."""
        parts = name.split(".")
        parent = self
        for depth, part in enumerate(parts, 1):
            key = part + RENAMED if _is_taken(parent, part) else part
            if key not in parent._sub_layers:
                path = ".".join(parts[:depth])
                parent.add_sublayer(key, layers[path] if path in layers else Scope())
            parent = parent._sub_layers[key]

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        spec = self._built.spec
        self._check_size(x)
        outputs = self._graph.run(x, self._apply_node)
        return outputs if spec.returns_list else outputs[0]

    def _check_size(self, x: Tensor) -> None:
        expected = self._built.spec.input_size
        size = tuple(x.shape[2:] if self._built.data_format == "NCHW" else x.shape[1:3])
        if self._hides_a_wrong_size and size != expected and min(size) > 0:  # a traced axis that is free has length -1
            raise ZooError(f"this model takes images of size {expected}, not {size}. Load it with that input_size.")

    def _apply_node(self, node: Node, inputs: list[Tensor]) -> Tensor:
        return sublayer(self, node.name)(*inputs)


# None branches on a tensor, so `to_static` has nothing to rewrite in them, and tracing them as they are is quicker.
paddle.jit.not_to_static(Graph.run)
paddle.jit.not_to_static(Network._check_size)
paddle.jit.not_to_static(Network._apply_node)


def sublayer(model: nn.Layer, name: str) -> nn.Layer:
    """Looked up at each call, so that a layer that the user has replaced is the one that runs."""
    for part in name.split("."):
        model = model._sub_layers[part if part in model._sub_layers else part + RENAMED]
    return model


def _is_taken(layer: nn.Layer, name: str) -> bool:
    """Whether Paddle sets an attribute of this name, which it cannot while a sublayer has it."""
    return name in vars(layer) or name in layer._parameters or name == "forward"


def _hides_a_wrong_size(graph: Graph) -> bool:
    """Whether the graph is made for one size of image, in a way that no layer need notice."""
    unnoticing = ops.Resample | ops.Take | ops.ToTensor
    return graph.fixed_size and any(node.sized or isinstance(node.op, unnoticing) for node in graph.nodes)


def _share_parameters(graph: Graph, layers: dict[str, nn.Layer]) -> None:
    first: dict[str, Tensor] = {}
    for name in graph.layers:
        for role, tensor in graph.tensors(name).items():
            attribute = PADDLE_SUFFIXES.get(role, role)
            setattr(layers[name], attribute, first.setdefault(tensor, getattr(layers[name], attribute)))


def build(
    built: BuiltSpec, weights: Weights, seed: int = 0, dtype: str = "float32", for_program: bool = False
) -> nn.Layer:
    model = Network(built, for_program)
    if dtype == "float16" and paddle.device.get_device() == "cpu":  # which has no kernels for it
        weights = narrowed(weights, dtype)
        dtype = "float32"
    if paddle.get_default_dtype() != dtype:
        model.to(dtype=dtype)
    set_weights(model, built.spec.graph, weights)
    return model


def built_spec(model: object) -> BuiltSpec | None:
    if not isinstance(model, Network):
        return None
    graph = model._built.spec.graph
    try:
        by_name = variables(model, graph)
    except (KeyError, AttributeError):
        return None
    expected = {name: _native_shape(param) for name, param in graph.params.items()}
    actual = {name: tuple(tensor.shape) for name, tensor in by_name.items() if tensor is not None}
    is_unchanged = actual == expected and len(model.parameters()) == len(by_name)
    return model._built if is_unchanged else None


def relabel(model: Network, spec: ModelSpec) -> None:
    model._built = BuiltSpec(spec, model._built.data_format)


def variables(model: nn.Layer, graph: Graph) -> dict[str, Tensor]:
    """The model's parameters under their canonical names."""
    return {
        name: getattr(sublayer(model, layer), PADDLE_SUFFIXES.get(role, role))
        for layer in graph.layers
        for role, name in graph.tensors(layer).items()
    }


def _native_shape(param: Param) -> tuple[int, ...]:
    if param.kind not in _TRANSPOSED_KINDS:
        return param.shape
    outputs, inputs, *window = param.shape
    return inputs, outputs, *window


def to_native(array: Array, param: Param) -> Array:
    """(out, in) to (in, out), for a dense layer and a transposed conv. All else is canonical already."""
    return np.ascontiguousarray(array.swapaxes(0, 1) if param.kind in _TRANSPOSED_KINDS else array)


def to_canonical(array: Array, param: Param) -> Array:
    return to_native(array, param)  # a transpose undoes itself


def get_weights(model: nn.Layer, graph: Graph) -> Weights:
    return {name: to_canonical(tensor.numpy(), graph.params[name]) for name, tensor in variables(model, graph).items()}


def set_weights(model: nn.Layer, graph: Graph, weights: Weights) -> None:
    for name, tensor in variables(model, graph).items():
        native = to_native(weights[name], graph.params[name])
        tensor.set_value(native.astype(tensor.dtype.name.lower(), copy=False))

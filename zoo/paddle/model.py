"""A ModelSpec as a Paddle layer, and its weights to and from canonical form."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.base.arrays import Array, Weights, narrowed
from zoo.base.errors import abridge
from zoo.base.notes import note
from zoo.graph import ops
from zoo.graph.graph import Graph, Node
from zoo.graph.ranks import with_few_axes
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.values import Param
from zoo.paddle.nesting import Path
from zoo.paddle.ops import Site, lower
from zoo.paddle.plans import Plan, Planner
from zoo.paddle.stages import Holder, Stage, find_sublayer, has_hooks, make_stage, run_plan
from zoo.weights.matching.own_names import PADDLE_SUFFIXES, RENAMED, SWAPPED_IN_PADDLE, swap_for_paddle


class Network(nn.Layer):
    """Runs a Graph. Each node is a sublayer under its dotted name, so `model.fc` and `state_dict()` read as usual."""

    def __init__(self, built: BuiltSpec, for_program: bool = False, for_cpu_training: bool = False) -> None:
        super().__init__()
        self._built = built
        self._noted_hooks: list[str] = []
        graph = with_few_axes(built.spec.graph)
        planner = Planner(graph)
        self._plan = planner.model

        layers = {}
        for node in graph.nodes:
            site = Site(graph.input_type(node.name), built.data_format, for_program, for_cpu_training)
            layers[node.name] = lower(node.op, site)
            layers[node.name]._lowered_op = node.op
        _share_parameters(graph, layers)

        by_path = {planner.paths[name]: layer for name, layer in layers.items()}
        by_path |= {path: make_stage(plan, built.data_format) for path, plan in planner.stages.items()}
        by_path |= {path: Holder(".".join(path), obstacle) for path, obstacle in planner.obstacles.items()}
        for path in planner.paths.values():
            self._attach(path, by_path)

    def _attach(self, path: Path, by_path: dict[Path, nn.Layer]) -> None:
        """Add the layers that are missing on the way to a node's."""
        parent = self
        for depth, part in enumerate(path, 1):
            key = part + RENAMED if _is_taken(parent, part) else part
            if key not in parent._sub_layers:
                parent.add_sublayer(key, by_path[path[:depth]])
            parent = parent._sub_layers[key]

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        outputs = run_plan(self, self._plan, [x], self._built.data_format)
        return outputs if self._built.spec.returns_list else outputs[0]


def sublayer(model: nn.Layer, name: str) -> nn.Layer:
    """The layer of a node that has parameters."""
    return find_sublayer(model, name.split("."))


def _is_taken(layer: nn.Layer, name: str) -> bool:
    """Whether Paddle sets an attribute of this name, which it cannot while a sublayer has it."""
    return name in vars(layer) or name in layer._parameters or name == "forward"


def _share_parameters(graph: Graph, layers: dict[str, nn.Layer]) -> None:
    first: dict[str, Tensor] = {}
    for name in graph.layers:
        for role, tensor in graph.tensors(name).items():
            attribute = PADDLE_SUFFIXES.get(role, role)
            setattr(layers[name], attribute, first.setdefault(tensor, getattr(layers[name], attribute)))


def build(
    built: BuiltSpec,
    weights: Weights,
    seed: int = 0,
    dtype: str = "float32",
    for_program: bool = False,
    for_cpu_training: bool = False,
) -> nn.Layer:
    model = Network(built, for_program, for_cpu_training)
    if dtype == "float16" and paddle.device.get_device() == "cpu":  # which has no kernels for it
        weights = narrowed(weights, dtype)
        dtype = "float32"
    if paddle.get_default_dtype() != dtype:
        model.to(dtype=dtype)
    set_weights(model, built.spec.graph, weights)
    return model


def built_spec(model: object) -> BuiltSpec | None:
    if not isinstance(model, Network) or not _has_its_layers(model, model._plan, model._built):
        return None
    graph = model._built.spec.graph
    try:
        by_name = variables(model, graph)
    except AttributeError:
        return None
    expected = {name: _native_shape(param) for name, param in graph.params.items()}
    actual = {name: tuple(tensor.shape) for name, tensor in by_name.items() if tensor is not None}
    is_unchanged = actual == expected and len(model.parameters()) == len(by_name)
    return model._built if is_unchanged else None


def _has_its_layers(owner: nn.Layer, plan: Plan, built: BuiltSpec) -> bool:
    """Whether each layer is of the kind that was built. Their parameters are not looked at."""
    for step in plan.steps:
        layer = find_sublayer(owner, step.path)
        if isinstance(step.work, Plan):
            fits = isinstance(layer, Stage) and layer.follows(step.work) and _has_its_layers(layer, step.work, built)
        else:
            fits = _computes(layer, step.work, built)
        if not fits:
            return False
    return all(isinstance(find_sublayer(owner, path), Holder) for path in plan.holders)


def _computes(layer: nn.Layer | None, node: Node, built: BuiltSpec) -> bool:
    """Besides our own layers, a new head and a synchronized batch norm do."""
    if type(layer) is nn.Linear and isinstance(node.op, ops.Dense):
        return not Site(built.spec.graph.input_type(node.name), built.data_format).channels_first
    if isinstance(layer, nn.SyncBatchNorm) and isinstance(node.op, ops.BatchNorm):
        return bool(layer._epsilon == node.op.epsilon)
    return getattr(layer, "_lowered_op", None) == node.op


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
    if param.kind not in SWAPPED_IN_PADDLE:
        return param.shape
    outputs, inputs, *window = param.shape
    return inputs, outputs, *window


def to_native(array: Array, param: Param) -> Array:
    return np.ascontiguousarray(swap_for_paddle(array, param.kind))


def to_canonical(array: Array, param: Param) -> Array:
    return to_native(array, param)  # a transpose undoes itself


def get_weights(model: nn.Layer, graph: Graph) -> Weights:
    _note_hooks(model)
    return {name: to_canonical(tensor.numpy(), graph.params[name]) for name, tensor in variables(model, graph).items()}


def _note_hooks(model: Network) -> None:
    """Once, since a training loop may take the weights at each step."""
    hooked = [name or "the model" for name, layer in model.named_sublayers(include_self=True) if has_hooks(layer)]
    if hooked and hooked != model._noted_hooks:
        note(
            f"the hooks on {abridge(hooked)} fire only when you call this model. A Predictor, a run, a file or an "
            "export takes its weights without them."
        )
    model._noted_hooks = hooked


def set_weights(model: nn.Layer, graph: Graph, weights: Weights) -> None:
    for name, tensor in variables(model, graph).items():
        native = to_native(weights[name], graph.params[name])
        tensor.set_value(native.astype(tensor.dtype.name.lower(), copy=False))


@contextmanager
def inference_mode(model: nn.Layer) -> Iterator[None]:
    """Like `model.eval()`, but undone afterwards, along with the process-wide mode that `eval` also sets."""
    tracer = paddle.base.framework._dygraph_tracer()
    modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
    tracer_mode = tracer._train_mode
    model.eval()
    try:
        yield
    finally:
        tracer._train_mode = tracer_mode
        for layer, training in modes:
            layer.training = training


def set_inference_mode(model: nn.Layer) -> None:
    """Like `model.eval()`, without the process-wide mode that `eval` also sets."""
    for layer in model.sublayers(include_self=True):
        layer.training = False

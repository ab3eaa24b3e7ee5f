"""Grouping a checkpoint's tensors into layers, in canonical layout. A layer norm has the kind of a batch norm."""

from collections.abc import Iterable
from typing import Literal

from attrs import field, frozen

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge, unknown
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.weights.checkpoint import NOT_A_WEIGHT, Checkpoint, Layout, is_real
from zoo.weights.matching.layout import HWIO_TO_OIHW, infer_layout
from zoo.weights.matching.overrides import Overrides
from zoo.weights.matching.roles import leaf_of, place_by_name, places_by_position, scope_of

Kind = Literal["conv", "transposed_conv", "dense", "batch_norm", "bare"]
Order = Literal["source", "map"] | None  # who says that the layers are in the order of their making
Pairs = dict[str, str]  # from the source's layer to the graph's
Sources = dict[str, str]  # from a role to the name of the source's tensor

_LEFT_OUT_BY_MAP = "left out by the map"
_CANONICAL_NORM_ROLES = {
    "gamma": "weight",
    "beta": "bias",
    "running_mean": "running_mean",
    "running_var": "running_var",
}
_TYPE_ALIASES = {"fc": "dense", "bn": "batch_norm"}


@frozen(eq=False)
class Layer:
    """`tensors` and their names in the source, by canonical role. A conv kernel is flat if its format has no shapes."""

    name: str
    kind: Kind
    tensors: dict[str, Array] = field(repr=False)
    sources: Sources = field(factory=dict)
    tensor_names: dict[str, str] = field(factory=dict)  # its op's TENSOR_NAMES

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensors.get("weight", next(iter(self.tensors.values()))).shape

    def tensor(self, role: str) -> str:
        """The canonical name."""
        return self.name if self.kind == "bare" else f"{self.name}.{self.tensor_names.get(role, role)}"


@frozen(eq=False)
class Grouping:
    layers: list[Layer]
    order: Order
    layout: Layout
    strays: Weights  # tensors that belong to no layer
    left_out: dict[str, str]


def kind_of(op: ops.Op) -> Kind:
    if isinstance(op, ops.Bare):
        return "bare"
    if isinstance(op, ops.Conv):
        return "conv"
    if isinstance(op, ops.ConvTranspose):
        return "transposed_conv"
    if isinstance(op, ops.Dense):
        return "dense"
    return "batch_norm"


def layers_of_model(graph: Graph, weights: Weights) -> list[Layer]:
    layers = []
    for name in graph.layers:
        tensors = {role: weights[tensor] for role, tensor in graph.tensors(name).items()}
        op = graph[name].op
        layers.append(Layer(name, kind_of(op), tensors, tensor_names=op.TENSOR_NAMES))
    return layers


def group(checkpoint: Checkpoint, overrides: Overrides, graph: Graph | None = None) -> Grouping:
    """The graph, if there is one, only helps to tell the layout."""
    tensors = checkpoint.tensors
    _check_keys("tensor", overrides.param_name_map, [*tensors, *map(leaf_of, tensors)])
    scopes, skipped = _sort_into_scopes(checkpoint, overrides.param_name_map)
    left_out = checkpoint.left_out | skipped
    layout = infer_layout(checkpoint, overrides.layout, graph)

    all_layers = []
    for scope, sources in scopes.items():
        all_layers += _layers_of_scope(scope, sources, tensors, layout, overrides.layer_type_map.get(scope))
    layer_names = [*scopes, *(layer.name for layer in all_layers)]
    _check_keys("layer", [*overrides.layer_name_map, *overrides.layer_type_map], layer_names)

    unwanted = {source for source, target in overrides.layer_name_map.items() if target is None}
    layers = []
    for layer in all_layers:
        if layer.name in unwanted:
            left_out |= dict.fromkeys(layer.sources.values(), _LEFT_OUT_BY_MAP)
        else:
            layers.append(layer)
    placed = {name for layer in layers for name in layer.sources.values()}
    strays = {name: array for name, array in tensors.items() if name not in placed and name not in left_out}

    if overrides.order:
        return Grouping(_put_in_order(layers, overrides.order), "map", layout, strays, left_out)
    return Grouping(layers, "source" if checkpoint.ordered else None, layout, strays, left_out)


def _check_keys(kind: str, keys: Iterable[str], known: list[str]) -> None:
    if strangers := [key for key in keys if key not in known]:
        raise ZooError(f"in the map: {unknown(f'{kind} of the source', strangers[0], dict.fromkeys(known))}")


def _sort_into_scopes(
    checkpoint: Checkpoint, param_name_map: dict[str, str | None]
) -> tuple[dict[str, Sources], dict[str, str]]:
    """The tensors of every scope; and those that are left out, with the reason."""
    positional = places_by_position(checkpoint.tensors)
    scopes: dict[str, Sources] = {}
    left_out = {}
    for name, array in checkpoint.tensors.items():
        new_name = _rename(name, param_name_map)
        if new_name is None:
            left_out[name] = _LEFT_OUT_BY_MAP
        elif array.ndim == 0 or name.endswith("num_batches_tracked"):
            left_out[name] = NOT_A_WEIGHT
        elif not is_real(array):
            raise ZooError(
                f"{name} in {checkpoint.origin} holds {array.dtype}, not floats. Cast it, or map it to null."
            )
        else:
            scope, role = positional[name] if new_name in positional else place_by_name(new_name, array)
            scopes.setdefault(scope, {}).setdefault(role, name)
    return scopes, left_out


def _rename(name: str, param_name_map: dict[str, str | None]) -> str | None:
    """None if the map leaves the tensor out. A tensor that is given only a role stays in its scope."""
    key = name if name in param_name_map else leaf_of(name)
    if key not in param_name_map:
        return name
    new_name = param_name_map[key]
    if new_name is None or scope_of(new_name):
        return new_name
    return f"{scope_of(name)}/{new_name}"


def _layers_of_scope(
    scope: str, sources: Sources, tensors: Weights, layout: Layout, layer_type: str | None
) -> list[Layer]:
    """A scope may hold a depthwise conv, a conv or dense layer, and a batch norm. `layer_type` is the user's word."""
    if layer_type is not None:
        layer_type = _TYPE_ALIASES.get(layer_type, layer_type)
    elif bare := _as_bare_layer(scope, sources, tensors):
        return [bare]
    if _is_norm_alone(sources, tensors, layer_type):
        weight_and_bias = {role: sources[role] for role in ("weight", "bias") if role in sources}
        return _norm_layers(scope, weight_and_bias | _norm_sources(sources), tensors)
    kernel_layers = _kernel_layers(scope, sources, tensors, layout, layer_type)
    return kernel_layers + _norm_layers(f"{scope}/bn", _norm_sources(sources), tensors)


def _as_bare_layer(scope: str, sources: Sources, tensors: Weights) -> Layer | None:
    """A vector or tokens alone in their scope, such as a layer scale or position embeddings."""
    if len(sources) != 1:
        return None
    [(role, source)] = sources.items()
    if role not in ("weight", "gamma") or tensors[source].ndim not in (1, 3) or _is_paddle_v2_weight(source):
        return None
    name = f"{scope}.gamma" if role == "gamma" else scope
    return Layer(name, "bare", {"weight": tensors[source]}, {"weight": source})


def _is_paddle_v2_weight(source: str) -> bool:
    """Paddle v2 stores conv kernels flat, so that they look like vectors."""
    return source.endswith(".w0")


def _is_norm_alone(sources: Sources, tensors: Weights, layer_type: str | None) -> bool:
    """Whether the scope's `weight` and `bias`, if it has them, are a norm's and not a kernel's."""
    if layer_type == "batch_norm":
        return True
    has_norm_tensors = bool(_norm_sources(sources))
    if "weight" not in sources:
        return has_norm_tensors and "depthwise" not in sources
    if tensors[sources["weight"]].ndim != 1:
        return False
    may_be_flat_kernel = layer_type == "conv" or _is_paddle_v2_weight(sources["weight"])
    return has_norm_tensors or not may_be_flat_kernel


def _norm_sources(sources: Sources) -> Sources:
    """The tensors that only a norm has, by canonical role."""
    return {canonical: sources[role] for role, canonical in _CANONICAL_NORM_ROLES.items() if role in sources}


def _norm_layers(name: str, sources: Sources, tensors: Weights) -> list[Layer]:
    """One layer, or none if there are no sources."""
    in_order = {role: sources[role] for role in _CANONICAL_NORM_ROLES.values() if role in sources}
    arrays = {role: tensors[source] for role, source in in_order.items()}
    return [Layer(name, "batch_norm", arrays, in_order)] if in_order else []


def _kernel_layers(
    scope: str, sources: Sources, tensors: Weights, layout: Layout, layer_type: str | None
) -> list[Layer]:
    """A separable conv has two kernels. The last one gets the scope's name and its bias."""
    kernel_roles = [role for role in ("depthwise", "weight") if role in sources]
    # Keras 3 names a depthwise kernel like any other, and pairing by structure needs its true shape.
    named_depthwise = layer_type is None and "depthwise_conv" in scope and len(kernel_roles) == 1
    layers = []
    for role in kernel_roles:
        depthwise = role == "depthwise" or layer_type == "depthwise" or named_depthwise
        kernel = _canonical_kernel(tensors[sources[role]], layout, depthwise, layer_type)
        is_last = role == kernel_roles[-1]
        arrays = {"weight": kernel}
        layer_sources = {"weight": sources[role]}
        if is_last and "bias" in sources:
            arrays["bias"] = tensors[sources["bias"]]
            layer_sources["bias"] = sources["bias"]
        name = scope if is_last else f"{scope}/depthwise"
        layers.append(Layer(name, "dense" if kernel.ndim == 2 else "conv", arrays, layer_sources))
    return layers


def _canonical_kernel(kernel: Array, layout: Layout, depthwise: bool, layer_type: str | None) -> Array:
    if kernel.ndim == 4 and layout.conv == "HWIO":
        if depthwise:
            kernel = kernel.reshape(*kernel.shape[:2], 1, -1)  # [H, W, 1, channels * multiplier]
        kernel = kernel.transpose(HWIO_TO_OIHW)
    elif kernel.ndim == 2 and layout.dense == "in_out":
        kernel = kernel.T
    if layer_type == "conv" and kernel.ndim == 2:
        return kernel[..., None, None]  # [out, in, 1, 1]
    if layer_type == "dense" and kernel.ndim == 4:
        return kernel.reshape(len(kernel), -1)  # [out, in * H * W]
    return kernel


def _put_in_order(layers: list[Layer], order: tuple[str, ...]) -> list[Layer]:
    holders = {layer.name: _innermost_holder(layer.name, order) for layer in layers}
    members = {scope: [layer for layer in layers if holders[layer.name] == scope] for scope in order}
    used_scopes = [scope for scope in order if members[scope]]
    _check_keys("layer", order, [*used_scopes, *holders])
    if absent := [layer.name for layer in layers if holders[layer.name] is None]:
        raise ZooError(f"the map's order lacks {abridge(absent)}. List every layer.")
    for scope, inside in members.items():
        if len({layer.kind for layer in inside}) < len(inside):
            raise ZooError(f"{scope} in the map's order holds {abridge(layer.name for layer in inside)}. List each.")
    return [layer for inside in members.values() for layer in inside]


def _innermost_holder(name: str, scopes: Iterable[str]) -> str | None:
    holders = [scope for scope in scopes if name == scope or name.startswith((f"{scope}/", f"{scope}."))]
    return max(holders, key=len, default=None)

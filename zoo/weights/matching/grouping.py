"""Grouping a checkpoint's tensors into layers, in canonical layout. A layer norm has the kind of a batch norm."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from attrs import asdict, evolve, field, frozen

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge, unknown
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.weights.checkpoint import PADDLE, Checkpoint, Layout, is_real
from zoo.weights.matching.order import natural_key
from zoo.weights.matching.overrides import Overrides

Kind = Literal["conv", "dense", "batch_norm", "bare"]
Order = Literal["source", "map"] | None  # who says that the layers are in the order of their making

_SPELLINGS = {
    "running_mean": "running_mean moving_mean _mean mean w1 w_1",
    "running_var": "running_var moving_variance moving_var _variance variance var w2 w_2",
    "depthwise": "depthwise_kernel depthwise_weights",
    "weight": "pointwise_kernel pointwise_weights weight weights _kernel kernel filter w w0 w_0",
    "bias": "bias biases b wbias b_0",
    "gamma": "gamma scale",
    "beta": "beta offset",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_SUFFIX = re.compile(rf"(.+?)_({'|'.join(_ROLES)})", re.I)
_NORM_ROLES = {"gamma": "weight", "beta": "bias", "running_mean": "running_mean", "running_var": "running_var"}
_NAMELESS = re.compile(r"(arr_)?\d+|Variable(_\d+)?")
_TYPES = {"fc": "dense", "bn": "batch_norm"}


@frozen(eq=False)
class Layer:
    """`tensors` and their names in the source, by canonical role. A conv kernel is flat if its format has no shapes."""

    name: str
    kind: Kind
    tensors: dict[str, Array] = field(repr=False)
    sources: dict[str, str] = field(factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensors.get("weight", next(iter(self.tensors.values()))).shape

    def tensor(self, role: str) -> str:
        """The canonical name."""
        return self.name if self.kind == "bare" else f"{self.name}.{role}"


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
    return "conv" if isinstance(op, ops.Conv) else "dense" if isinstance(op, ops.Dense) else "batch_norm"


def of_model(graph: Graph, weights: Weights) -> list[Layer]:
    return [
        Layer(name, kind_of(graph[name].op), {role: weights[each] for role, each in graph.tensors(name).items()})
        for name in graph.layers
    ]


def group(checkpoint: Checkpoint, maps: Overrides, graph: Graph | None = None) -> Grouping:
    """The graph, if there is one, only helps to tell the layout."""
    tensors, left_out = checkpoint.tensors, dict(checkpoint.left_out)
    _check_keys("tensor", maps.param_name_map, [*tensors, *(_split(name)[1] for name in tensors)])
    places = _by_position(tensors)
    scopes: dict[str, dict[str, str]] = {}
    for name, array in tensors.items():
        key = name if name in maps.param_name_map else _split(name)[1]
        renamed = maps.param_name_map.get(key, name)
        if renamed is None:
            left_out[name] = "left out by the map"
        elif array.ndim == 0 or name.endswith("num_batches_tracked"):
            left_out[name] = "not a weight"
        elif not is_real(array):
            raise ZooError(
                f"{name} in {checkpoint.origin} holds {array.dtype}, not floats. Cast it, or map it to null."
            )
        else:
            if key in maps.param_name_map and not _split(renamed)[0]:
                renamed = f"{_split(name)[0]}/{renamed}"
            scope, role = places[name] if renamed in places else _place(renamed, array)
            scopes.setdefault(scope, {}).setdefault(role, name)
    layout = _layout(checkpoint, maps.layout, graph)
    layers = [layer for scope, names in scopes.items() for layer in _layers(scope, names, tensors, layout, maps)]
    _check_keys("layer", [*maps.layer_name_map, *maps.layer_type_map], [*scopes, *(layer.name for layer in layers)])
    for layer in (layer for layer in layers if maps.layer_name_map.get(layer.name, "") is None):
        left_out |= dict.fromkeys(layer.sources.values(), "left out by the map")
    layers = [layer for layer in layers if maps.layer_name_map.get(layer.name, "") is not None]
    placed = {name for layer in layers for name in layer.sources.values()} | set(left_out)
    strays = {name: array for name, array in tensors.items() if name not in placed}
    if maps.order:
        layers = _in_order(layers, maps.order)
    return Grouping(layers, "map" if maps.order else "source" if checkpoint.ordered else None, layout, strays, left_out)


def _check_keys(kind: str, keys: Iterable[str], known: list[str]) -> None:
    if strangers := [key for key in keys if key not in known]:
        raise ZooError(f"in the map: {unknown(f'{kind} of the source', strangers[0], dict.fromkeys(known))}")


def _split(name: str) -> tuple[str, str]:
    name = name.removesuffix(":0")
    cut = max(name.rfind("/"), name.rfind("."))
    return name[: max(cut, 0)], name[cut + 1 :]


def _place(name: str, array: Array) -> tuple[str, str]:
    """The scope and role of `conv1/kernel`, `bn1._mean` or `conv1_weights`. Any unknown matrix is a kernel."""
    scope, leaf = _split(name)
    role = _ROLES.get(leaf.lower())
    if role is None and (suffixed := _SUFFIX.fullmatch(name.removesuffix(":0"))):
        scope, role = suffixed[1], _ROLES[suffixed[2].lower()]
    if array.ndim == 3 and len(array) == 1:  # tokens
        return (scope if role == "weight" else name), "weight"
    if array.ndim in (2, 4) and role != "depthwise":
        return scope or leaf, "weight"
    return scope or leaf, role if role and array.ndim in (1, 4) else name


def _by_position(tensors: Weights) -> dict[str, tuple[str, str]]:
    """Places for tensors that have only numbers: a kernel, its bias, and in a list, batch norms in Keras's order."""
    runs: list[list[str]] = []
    for name in sorted((name for name in tensors if _NAMELESS.fullmatch(_split(name)[1])), key=natural_key):
        if tensors[name].ndim > 1 or not runs or _split(runs[-1][0])[0] != _split(name)[0]:
            runs.append([])
        if tensors[name].ndim:
            runs[-1].append(name)
    places = {}
    for kernel, *vectors in (run for run in runs if run and tensors[run[0]].ndim in (2, 4)):
        places[kernel] = kernel, "weight"
        if len(vectors) % 4 == 1:
            places[vectors.pop(0)] = kernel, "bias"
        if len(vectors) % 4 == 0 and "Variable" not in kernel:
            places |= {name: (vectors[i - i % 4], list(_NORM_ROLES)[i % 4]) for i, name in enumerate(vectors)}
    return places


def _layers(scope: str, names: dict[str, str], tensors: Weights, layout: Layout, maps: Overrides) -> Iterator[Layer]:
    """A scope may hold a depthwise conv, a conv or dense layer, and a batch norm."""

    def make(name: str, kind: Kind, sources: dict[str, str], kernel: Array | None = None) -> Layer:
        arrays = {role: tensors[source] for role, source in sources.items()}
        return Layer(name, kind, arrays if kernel is None else arrays | {"weight": kernel}, sources)

    told: str = maps.layer_type_map.get(scope, "")
    (first, source), *others = names.items()
    alone = not (told or others or source.endswith(".w0"))
    if alone and first in ("weight", "gamma") and tensors[source].ndim in (1, 3):
        yield make(f"{scope}.gamma" if first == "gamma" else scope, "bare", {"weight": source})
        return
    told = _TYPES.get(told, told)
    norm = {role: names[key] for key, role in _NORM_ROLES.items() if key in names}
    kernels = [key for key in ("depthwise", "weight") if key in names]
    vector = "weight" in names and tensors[names["weight"]].ndim == 1
    flat_conv = vector and not norm and (told == "conv" or names["weight"].endswith(".w0"))
    if told == "batch_norm" or (not flat_conv and (vector or (norm and not kernels))):
        norm, kernels = {role: names[role] for role in ("weight", "bias") if role in names} | norm, []
    for key in kernels:
        kernel, last = tensors[names[key]], key == kernels[-1]
        if kernel.ndim == 4 and layout.conv == "HWIO":
            depthwise = "depthwise" in (key, told) or (not told and "depthwise_conv" in scope and len(kernels) == 1)
            kernel = (kernel.reshape(*kernel.shape[:2], 1, -1) if depthwise else kernel).transpose(3, 2, 0, 1)
        elif kernel.ndim == 2 and layout.dense == "in_out":
            kernel = kernel.T
        if told == "conv" and kernel.ndim == 2:
            kernel = kernel[..., None, None]
        elif told == "dense" and kernel.ndim == 4:
            kernel = kernel.reshape(len(kernel), -1)
        sources = {"weight": names[key]} | ({"bias": names["bias"]} if last and "bias" in names else {})
        yield make(scope if last else f"{scope}/depthwise", "dense" if kernel.ndim == 2 else "conv", sources, kernel)
    if norm:
        in_order = {role: norm[role] for role in _NORM_ROLES.values() if role in norm}
        yield make(f"{scope}/bn" if kernels else scope, "batch_norm", in_order)


def _layout(checkpoint: Checkpoint, told: Layout, graph: Graph | None) -> Layout:
    """What the user says, or else the format, or else the shapes."""
    known = PADDLE if any(name.endswith("._variance") for name in checkpoint.tensors) else checkpoint.layout
    layout = evolve(known, **{key: value for key, value in asdict(told).items() if value})
    shapes = [array.shape for array in checkpoint.tensors.values()]
    wanted = Counter(param.shape for param in graph.params.values()) if graph else Counter()

    def gain(rank: int, axes: tuple[int, ...]) -> int:
        """How many more kernels fit the model with their axes in this order than as they are."""
        kernels = [shape for shape in shapes if len(shape) == rank]
        turned = Counter(tuple(shape[axis] for axis in axes) for shape in kernels)
        return (turned & wanted).total() - (Counter(kernels) & wanted).total()

    if layout.conv is None:
        windows_first = sum(shape[2] * shape[3] - shape[0] * shape[1] for shape in shapes if len(shape) == 4)
        layout = evolve(layout, conv="HWIO" if (gain(4, (3, 2, 0, 1)) or windows_first) > 0 else "OIHW")
    if layout.dense is None:
        widths = {shape[0] for shape in shapes if len(shape) == 1}
        by_bias = sum((shape[1] in widths) - (shape[0] in widths) for shape in shapes if len(shape) == 2)
        evidence = gain(2, (1, 0)) or by_bias or layout.conv == "HWIO"
        layout = evolve(layout, dense="in_out" if evidence > 0 else "out_in")
    return evolve(layout, flatten=layout.flatten or ("HWC" if layout.conv == "HWIO" else "CHW"))


def _in_order(layers: list[Layer], order: tuple[str, ...]) -> list[Layer]:
    def scope_of(layer: Layer) -> str | None:
        holders = [scope for scope in order if layer.name == scope or layer.name.startswith((f"{scope}/", f"{scope}."))]
        return max(holders, key=len, default=None)

    members = {scope: [layer for layer in layers if scope_of(layer) == scope] for scope in order}
    _check_keys("layer", order, [*(scope for scope in order if members[scope]), *(layer.name for layer in layers)])
    if absent := [layer.name for layer in layers if scope_of(layer) is None]:
        raise ZooError(f"the map's order lacks {abridge(absent)}. List every layer.")
    for scope, inside in members.items():
        if len({layer.kind for layer in inside}) < len(inside):
            raise ZooError(f"{scope} in the map's order holds {abridge(layer.name for layer in inside)}. List each.")
    return [layer for inside in members.values() for layer in inside]

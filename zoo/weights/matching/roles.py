"""Telling from a foreign tensor's name and rank which scope it lies in, and what its role is there."""

import re

from zoo.base.arrays import Array, Weights
from zoo.weights.matching.order import parse_counters

Place = tuple[str, str]  # a scope and a role

NORM_ROLES = ("gamma", "beta", "running_mean", "running_var")  # in Keras's order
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
_SUFFIXED = re.compile(rf"(?P<scope>.+?)_(?P<spelling>{'|'.join(_ROLES)})", re.I)
_LAYER_SCALES = ("layer_scale", "layer_scale_parameter", "lambda1")  # each is a layer of its own
_NAMELESS = re.compile(r"(arr_)?\d+|Variable(_\d+)?")


def scope_of(name: str) -> str:
    """`block/conv` for `block/conv/kernel:0`; empty if the name has one part."""
    last_separator = max(name.rfind("/"), name.rfind("."), 0)
    return name[:last_separator]


def leaf_of(name: str) -> str:
    """`kernel` for `block/conv/kernel:0`."""
    return re.split(r"[/.]", name.removesuffix(":0"))[-1]


def place_by_name(name: str, array: Array) -> Place:
    """The place of `conv1/kernel`, `bn1._mean` or `conv1_weights`. Any unknown matrix is a kernel.

    Any other tensor of no known role gets its name for a role, which no layer takes.
    """
    scope, leaf = scope_of(name), leaf_of(name)
    if leaf in _LAYER_SCALES:
        return name, "weight"
    role = _ROLES.get(leaf.lower())
    if role is None and (suffixed := _SUFFIXED.fullmatch(name.removesuffix(":0"))):
        scope = suffixed["scope"]
        role = _ROLES[suffixed["spelling"].lower()]
    if array.ndim == 3 and len(array) == 1:  # tokens
        return (scope if role == "weight" else name), "weight"
    if array.ndim in (2, 4) and role != "depthwise":
        role = "weight"
    elif role is None or array.ndim not in (1, 4):
        role = name
    return scope or leaf, role


def places_by_position(tensors: Weights) -> dict[str, Place]:
    """Places for tensors that have only numbers: a kernel, its bias, and in a list, batch norms in Keras's order."""
    places = {}
    for kernel, *vectors in _numbered_runs(tensors):
        if tensors[kernel].ndim not in (2, 4):
            continue
        places[kernel] = kernel, "weight"
        if len(vectors) % len(NORM_ROLES) == 1:
            places[vectors.pop(0)] = kernel, "bias"
        if len(vectors) % len(NORM_ROLES) == 0 and "Variable" not in kernel:
            for start in range(0, len(vectors), len(NORM_ROLES)):
                for name, role in zip(vectors[start:], NORM_ROLES, strict=False):
                    places[name] = vectors[start], role
    return places


def _numbered_runs(tensors: Weights) -> list[list[str]]:
    """The nameless tensors in order. A new run starts at every kernel, and with every scope."""
    nameless = [name for name, array in tensors.items() if array.ndim > 0 and _NAMELESS.fullmatch(leaf_of(name))]
    runs: list[list[str]] = []
    for name in sorted(nameless, key=parse_counters):
        if runs and tensors[name].ndim == 1 and scope_of(name) == scope_of(runs[-1][0]):
            runs[-1].append(name)
        else:
            runs.append([name])
    return runs

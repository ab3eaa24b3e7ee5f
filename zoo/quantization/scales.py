"""Scale layers around the activations that a channel's gain cannot pass through, such as SiLU.

One takes the gains of the layer before off, and the other puts on those of the layer after. Until then they hold ones.
"""

from collections.abc import Collection

import numpy as np

from zoo.graph import ops
from zoo.graph.graph import Node
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule
from zoo.graph.values import ONES

_CURVED = ("silu", "hard_swish", "gelu", "mish", "elu", "selu")
_BEFORE, _AFTER = _SUFFIXES = ".int8_before", ".int8_after"


def is_added_scale(node: Node) -> bool:
    return isinstance(node.op, ops.Scale) and node.name.endswith(_SUFFIXES)


def _is_curved(match: Match) -> bool:
    op, value = match["activation"].op, match.type("activation")
    assert isinstance(op, ops.Activation)
    return op.function in _CURVED and value.kind == "map" and not match.is_output("activation")


def _between_scales(match: Match) -> Replacement:
    activation = match["activation"]
    before = Node(activation.name + _BEFORE, ops.Scale(ONES), activation.inputs)
    curved = Node(f"{activation.name}.int8", activation.op, (before.name,), sized=activation.sized)
    after = Node(activation.name + _AFTER, ops.Scale(ONES), (curved.name,))
    ones = np.ones(match.type("activation").channels, np.float32)
    return Replacement(after.name, (before, curved, after), {before.name: ones, after.name: ones})


ADD_SCALES = Rule(Pattern("activation", ops.Activation), _is_curved, _between_scales)


def dropping_idle_scales(rounded: Collection[str]) -> Rule:
    """Those go that still hold ones, unless their value is to be rounded."""

    def is_idle(match: Match) -> bool:
        scale = match["scale"]
        return (
            is_added_scale(scale) and scale.name not in rounded and bool((match.tensors("scale")["weight"] == 1).all())
        )

    return Rule(Pattern("scale", ops.Scale), is_idle, lambda match: Replacement(match["scale"].inputs[0]))

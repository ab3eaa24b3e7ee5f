"""The ops of a transformer's tokens, as ONNX nodes."""

import numpy as np

from zoo.graph import ops, sampling
from zoo.onnx.nodes import Nodes, Value
from zoo.onnx.ops.site import Site, lower


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Value) -> Value:
    nodes = site.nodes
    (token,) = site.tensors  # (1, 1, C)
    patches = lower(ops.ToTokens(), site, x)
    class_token = nodes.repeat_for_batch(token, token.ndim, patches)  # (N, 1, C)
    return nodes.concat([class_token, patches], 1)  # (N, 1 + H * W, C)


@lower.register
def _position(op: ops.Position, site: Site, x: Value) -> Value:
    (positions,) = site.tensors  # (1, L, C)
    return x + positions


@lower.register
def _grid_position(op: ops.GridPosition, site: Site, _: Value, tokens: Value) -> Value:
    (table,) = site.tensors
    return tokens + sampling.resample_positions(op, site.x, table)


@lower.register
def _token_scale(op: ops.TokenScale, site: Site, x: Value) -> Value:
    (scale,) = site.tensors  # (C,)
    return x * scale


@lower.register
def _attention(op: ops.Attention, site: Site, x: Value) -> Value:
    """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
    channels = op.output(site.x).channels
    parts = [x[:, :, third * channels : (third + 1) * channels] for third in range(3)]
    return _attend(site.nodes, op.heads, channels, parts)


@lower.register
def _cross_attention(op: ops.CrossAttention, site: Site, *inputs: Value) -> Value:
    return _attend(site.nodes, op.heads, site.x.channels, list(inputs))


def _attend(nodes: Nodes, heads: int, channels: int, parts: list[Value]) -> Value:
    """`parts` are the queries, the keys and the values, each (N, L, C). L may be free."""
    head_width = channels // heads

    def split_heads(third: int, axes: list[int]) -> Value:
        return nodes.transpose(nodes.reshape(parts[third], [0, 0, heads, head_width]), axes)

    query = split_heads(0, [0, 2, 1, 3])  # (N, heads, L, head_width)
    key = split_heads(1, [0, 2, 3, 1])  # (N, heads, head_width, L)
    value = split_heads(2, [0, 2, 1, 3])  # (N, heads, L, head_width)
    scores = nodes.add("MatMul", query * head_width**-0.5, key)  # (N, heads, L, L)
    attention = nodes.add("Softmax", scores, axis=-1)
    mixed = nodes.add("MatMul", attention, value)  # (N, heads, L, head_width)
    mixed = nodes.transpose(mixed, [0, 2, 1, 3])  # (N, L, heads, head_width)
    return nodes.reshape(mixed, [0, 0, channels])  # (N, L, C)


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", x[:, :1])  # (N, C)


@lower.register
def _grid(op: ops.Grid, site: Site, _: Value, tokens: Value) -> Value:
    patches = site.nodes.transpose(tokens[:, 1:], [0, 2, 1])  # (N, C, H * W)
    return site.nodes.reshape(patches, [-1, *site.x.shape])  # (N, C, H, W)


@lower.register
def _to_tokens(op: ops.ToTokens, site: Site, x: Value) -> Value:
    x = site.nodes.reshape(x, [0, site.x.channels, -1])  # (N, C, H * W); to ONNX, 0 means the length that it has
    return site.nodes.transpose(x, [0, 2, 1])  # (N, H * W, C)


@lower.register
def _learnt_tokens(op: ops.LearntTokens, site: Site, x: Value) -> Value:
    (tokens,) = site.tensors  # (1, L, C)
    return site.nodes.repeat_for_batch(tokens, tokens.ndim, x)


@lower.register
def _sine_positions(op: ops.SinePositions, site: Site, x: Value) -> Value:
    nodes = site.nodes
    down, across, phases = (numbers.reshape(1, -1, 1, 1) for numbers in op.waves(site.x.channels))

    def shares_along(axis: int, shape: list[int]) -> Value:
        length = nodes.as_float(nodes.add("Gather", nodes.add("Shape", x), np.array(axis)))
        places = nodes.add("Range", 0.0, length, 1.0) + 1.0
        return nodes.reshape(nodes.add("Div", places, length), shape)

    angles = shares_along(2, [1, 1, -1, 1]) * down + (shares_along(3, [1, 1, 1, -1]) * across + phases)
    return nodes.repeat_for_batch(nodes.add("Sin", angles), 4, x)

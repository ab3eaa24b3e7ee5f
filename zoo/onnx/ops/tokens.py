"""The ops of a vision transformer's tokens, as ONNX nodes."""

from zoo.graph import ops
from zoo.onnx.nodes import Value
from zoo.onnx.ops.site import Site, lower


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Value) -> Value:
    nodes = site.nodes
    (token,) = site.tensors  # (1, 1, C)
    x = nodes.reshape(x, [0, site.x.channels, -1])  # (N, C, H * W); to ONNX, 0 means the length that it has
    patches = nodes.transpose(x, [0, 2, 1])  # (N, H * W, C)
    class_token = nodes.repeat_for_batch(token, token.ndim, patches)  # (N, 1, C)
    return nodes.concat([class_token, patches], 1)  # (N, 1 + H * W, C)


@lower.register
def _position(op: ops.Position, site: Site, x: Value) -> Value:
    (positions,) = site.tensors  # (1, L, C)
    return x + positions


@lower.register
def _attention(op: ops.Attention, site: Site, x: Value) -> Value:
    """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
    nodes = site.nodes
    channels, length = op.output(site.x).shape
    head_width = channels // op.heads

    def split_heads(third: int, axes: list[int]) -> Value:
        y = x[:, :, third * channels : (third + 1) * channels]  # (N, L, C)
        y = nodes.reshape(y, [-1, length, op.heads, head_width])
        return nodes.transpose(y, axes)

    query = split_heads(0, [0, 2, 1, 3])  # (N, heads, L, head_width)
    key = split_heads(1, [0, 2, 3, 1])  # (N, heads, head_width, L)
    value = split_heads(2, [0, 2, 1, 3])  # (N, heads, L, head_width)
    scores = nodes.add("MatMul", query * head_width**-0.5, key)  # (N, heads, L, L)
    attention = nodes.add("Softmax", scores, axis=-1)
    mixed = nodes.add("MatMul", attention, value)  # (N, heads, L, head_width)
    mixed = nodes.transpose(mixed, [0, 2, 1, 3])  # (N, L, heads, head_width)
    return nodes.reshape(mixed, [-1, length, channels])  # (N, L, C)


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", x[:, :1])  # (N, C)


@lower.register
def _grid(op: ops.Grid, site: Site, _: Value, tokens: Value) -> Value:
    patches = site.nodes.transpose(tokens[:, 1:], [0, 2, 1])  # (N, C, H * W)
    return site.nodes.reshape(patches, [-1, *site.x.shape])  # (N, C, H, W)

"""The ops of a transformer's tokens, as Keras layers."""

import keras
import numpy as np
from keras import layers

from zoo.base.arrays import Array, in_layout
from zoo.graph import ops, sampling
from zoo.tf.ops.site import TO_NCHW, TO_NHWC, Site, Tensor, lower, name_op


def _learnt_tokens(site: Site, tokens: Tensor, length: int) -> Tensor:
    """The same learnt tokens for each example. No stock layer only holds a tensor, so one multiplies it by 1."""
    corner = name_op(site, "corner", tokens[:, 0, :1])  # (N, 1)
    ones = name_op(site, "ones", keras.ops.ones_like(corner))
    shape = (length, site.x.channels)
    table = layers.EinsumDense("ba,alc->blc", shape, kernel_initializer=site.initializer, **site.named())
    return site.call(table, ones)  # (N, length, C)


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Tensor) -> Tensor:
    channels, height, width = site.x.shape
    if site.data_format == "NCHW":
        x = layers.Permute(TO_NHWC, **site.named("nhwc"))(x)
    patches = layers.Reshape((height * width, channels), **site.named("tokens"))(x)  # (N, H * W, C)
    class_token = _learnt_tokens(site, patches, 1)  # (N, 1, C)
    return layers.Concatenate(1, **site.named("join"))([class_token, patches])  # (N, 1 + H * W, C)


@lower.register
def _position(op: ops.Position, site: Site, x: Tensor) -> Tensor:
    _, length = site.x.shape
    return layers.Add(**site.named("add"))([x, _learnt_tokens(site, x, length)])


@lower.register
def _grid_position(op: ops.GridPosition, site: Site, _: Tensor, tokens: Tensor) -> Tensor:
    channels, height, width = site.x.shape
    learnt_rows, learnt_columns = op.grid
    rows, columns = (matrix.astype(site.wide_dtype) for matrix in sampling.position_matrices(op, site.x))
    table = _learnt_tokens(site, tokens, 1 + learnt_rows * learnt_columns)
    of_class = name_op(site, "class", table[:, :1])  # (N, 1, C)
    x = layers.Reshape((*op.grid, channels), **site.named("grid"))(name_op(site, "patches", table[:, 1:]))
    x = name_op(site, "columns", keras.ops.matmul(columns, x))  # (N, learnt rows, W, C)
    x = layers.Reshape((learnt_rows, width * channels), **site.named("lines"))(x)
    x = name_op(site, "rows", keras.ops.matmul(rows, x))  # (N, H, W * C)
    of_patches = layers.Reshape((height * width, channels), **site.named("tokens"))(x)
    positions = layers.Concatenate(1, **site.named("join"))([of_class, of_patches])  # (N, 1 + H * W, C)
    return layers.Add(**site.named("add"))([tokens, positions])


@lower.register
def _token_scale(op: ops.TokenScale, site: Site, x: Tensor) -> Tensor:
    shape = tuple(x.shape[1:])
    return site.call(layers.EinsumDense("blc,c->blc", shape, kernel_initializer="ones", **site.named()), x)


@lower.register
def _attention(op: ops.Attention, site: Site, x: Tensor) -> Tensor:
    """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
    channels = op.output(site.x).channels
    parts = [name_op(site, f"part{third}", x[:, :, third * channels : (third + 1) * channels]) for third in range(3)]
    return _attend(site, op.heads, parts)


@lower.register
def _cross_attention(op: ops.CrossAttention, site: Site, *inputs: Tensor) -> Tensor:
    return _attend(site, op.heads, list(inputs))


def _attend(site: Site, heads: int, parts: list[Tensor]) -> Tensor:
    """`parts` are the queries, the keys and the values, each (N, L, C). L may be free."""
    _, length, channels = parts[0].shape
    head_width = channels // heads

    def split_heads(third: int, axes: tuple[int, int, int]) -> Tensor:
        y = parts[third]
        y = layers.Reshape((y.shape[1] or -1, heads, head_width), **site.named(f"split{third}"))(y)
        return layers.Permute(axes, **site.named(f"heads{third}"))(y)

    query = split_heads(0, (2, 1, 3))  # (N, heads, L, head_width)
    key = split_heads(1, (2, 3, 1))  # (N, heads, head_width, L)
    value = split_heads(2, (2, 1, 3))  # (N, heads, L, head_width)
    query = layers.Rescaling(head_width**-0.5, **site.named("scale"))(query)
    scores = name_op(site, "scores", keras.ops.matmul(query, key))  # (N, heads, L, L)
    attention = layers.Activation("softmax", **site.named("softmax"))(scores)
    mixed = name_op(site, "mix", keras.ops.matmul(attention, value))  # (N, heads, L, head_width)
    mixed = layers.Permute((2, 1, 3), **site.named("tokens"))(mixed)  # (N, L, heads, head_width)
    return layers.Reshape((length or -1, channels), **site.named())(mixed)  # (N, L, C)


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Tensor) -> Tensor:
    token = name_op(site, "first", x[:, :1])  # (N, 1, C)
    return layers.Flatten("channels_last", **site.named())(token)  # (N, C)


@lower.register
def _grid(op: ops.Grid, site: Site, _: Tensor, tokens: Tensor) -> Tensor:
    channels, height, width = site.x.shape
    patches = name_op(site, "patches", tokens[:, 1:])  # (N, H * W, C)
    if site.data_format == "NHWC":
        return layers.Reshape((height, width, channels), **site.named())(patches)
    x = layers.Reshape((height, width, channels), **site.named("nhwc"))(patches)
    return layers.Permute(TO_NCHW, **site.named())(x)


@lower.register
def _to_tokens(op: ops.ToTokens, site: Site, x: Tensor) -> Tensor:
    if site.data_format == "NCHW":
        x = layers.Permute(TO_NHWC, **site.named("nhwc"))(x)
    return layers.Reshape((-1, site.x.channels), **site.named())(x)  # (N, H * W, C)


@lower.register
def _queries(op: ops.LearntTokens, site: Site, x: Tensor) -> Tensor:
    return _learnt_tokens(site, x, op.length)


@lower.register
def _sine_positions(op: ops.SinePositions, site: Site, x: Tensor) -> Tensor:
    """Places are counted by summing ones, since a Functional model cannot ask for a size that is free."""

    def by_channel(numbers: Array) -> Array:
        return np.asarray(numbers, site.wide_dtype).reshape(1, *in_layout(site.data_format, -1, 1, 1))

    def angles_along(part: str, axis: int, rates: Array) -> Tensor:
        line = name_op(site, f"{part}-line", x[tuple(slice(None if each in (0, axis) else 1) for each in range(4))])
        ones = name_op(site, f"{part}-ones", keras.ops.ones_like(line, site.wide_dtype))
        places = name_op(site, f"{part}-places", keras.ops.cumsum(ones, axis))
        length = name_op(site, f"{part}-length", keras.ops.sum(ones, axis, keepdims=True))
        shares = name_op(site, f"{part}-shares", keras.ops.divide(places, length))
        return name_op(site, part, keras.ops.multiply(shares, by_channel(rates)))

    down, across, phases = op.waves(site.x.channels)
    rows = angles_along("rows", site.batch_axis(1), down)
    columns = angles_along("columns", site.batch_axis(2), across)
    columns = name_op(site, "phases", keras.ops.add(columns, by_channel(phases)))
    angles = name_op(site, "angles", keras.ops.add(rows, columns))
    return layers.Identity(**site.named())(name_op(site, "sines", keras.ops.sin(angles)))

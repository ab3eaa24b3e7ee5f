"""The ops of a vision transformer's tokens, as Keras layers."""

import keras
from keras import layers

from zoo.graph import ops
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
def _attention(op: ops.Attention, site: Site, x: Tensor) -> Tensor:
    """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
    channels, length = op.output(site.x).shape
    head_width = channels // op.heads

    def split_heads(third: int, axes: tuple[int, int, int]) -> Tensor:
        y = name_op(site, f"part{third}", x[:, :, third * channels : (third + 1) * channels])  # (N, L, C)
        y = layers.Reshape((length, op.heads, head_width), **site.named(f"split{third}"))(y)
        return layers.Permute(axes, **site.named(f"heads{third}"))(y)

    query = split_heads(0, (2, 1, 3))  # (N, heads, L, head_width)
    key = split_heads(1, (2, 3, 1))  # (N, heads, head_width, L)
    value = split_heads(2, (2, 1, 3))  # (N, heads, L, head_width)
    query = layers.Rescaling(head_width**-0.5, **site.named("scale"))(query)
    scores = name_op(site, "scores", keras.ops.matmul(query, key))  # (N, heads, L, L)
    attention = layers.Activation("softmax", **site.named("softmax"))(scores)
    mixed = name_op(site, "mix", keras.ops.matmul(attention, value))  # (N, heads, L, head_width)
    mixed = layers.Permute((2, 1, 3), **site.named("tokens"))(mixed)  # (N, L, heads, head_width)
    return layers.Reshape((length, channels), **site.named())(mixed)  # (N, L, C)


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

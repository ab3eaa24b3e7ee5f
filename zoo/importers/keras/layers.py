"""The table of Keras's layers, with those that only move numbers or act in training."""

from functools import partial

from zoo.base.arrays import DataFormat
from zoo.graph import ops
from zoo.importers.keras import activations, attention, convolutions, flattened, merges, norms, resizing
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.tracing import shapes
from zoo.importers.tracing.arithmetic import add, dropout, multiply, rescale
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.tensor import Operand, Tensor, as_map, from_map
from zoo.importers.tracing.windows import on_maps
from zoo.weights.mapping import Row


def _flatten(call: Call) -> Operand:
    x = call.operand()
    return flattened.flatten(shapes.moveaxis(x, call.channel_axis, -1))


def _reshape(call: Call) -> Operand:
    x = call.operand()
    wanted = call.get("target_shape")
    if len(wanted) == 1:
        return shapes.reshape(flattened.flatten(x), (1, *wanted))
    y = shapes.reshape(x, (1, *wanted))
    size = wanted[:2] if call.context.channels_last else wanted[1:]
    if isinstance(y, Tensor) and y.ndim == 4 and size == [1, 1]:
        layout: DataFormat = "NHWC" if call.context.channels_last else "NCHW"
        return from_map(as_map(y, layout), layout, None)
    return y


def _widths(call: Call, key: str, x: Operand) -> list[list[int]]:
    """(before, after) for the rows and the columns."""
    stated = call.get(key)
    return [as_list(sides, 2) for sides in ([0, stated] if x.ndim == 3 else as_list(stated, 2))]


def _zero_pad(call: Call) -> Operand:
    x = call.operand()
    (top, bottom), (left, right) = _widths(call, "padding", x)
    return call.with_channels_first(
        x, lambda maps: on_maps(maps, partial(current().add, ops.Pad((top, bottom, left, right))))
    )


def _crop(call: Call) -> Operand:
    x = call.operand()
    cuts = [(-before, -after) for before, after in _widths(call, "cropping", x)[4 - x.ndim :]]
    return call.with_channels_first(x, lambda maps: shapes.pad(maps, [(0, 0), (0, 0), *cuts]))


def _dropout(call: Call) -> Operand:
    """Dropout of whole channels or whole examples becomes plain dropout, which is the same in inference."""
    call.ignore("data_format")
    return flattened.in_any_order(call.operand(), partial(dropout, rate=call.get("rate")))


def _training_only(call: Call) -> Operand:
    call.ignore(*call.options)
    call.context.rows.append(Row("/".join(call.path), None, None, "augmentation, which does nothing in inference"))
    return call.operand()


def _layer_scale(call: Call) -> Operand:
    call.ignore("init_values", "projection_dim")
    return multiply(call.operand(), call.variable())


def _scaled_sum(call: Call) -> Operand:
    x, residual = call.operands()
    return add(x, rescale(residual, call.get("scale")))


_AUGMENTATIONS = ("Flip", "Rotation", "Zoom", "Translation", "Contrast", "Brightness", "Shear", "Hue", "Saturation")
LAYERS: dict[str, Converter] = {
    **activations.LAYERS,
    **attention.LAYERS,
    **convolutions.LAYERS,
    **merges.LAYERS,
    **norms.LAYERS,
    **resizing.LAYERS,
    "Identity": Call.operand,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Permute": lambda call: shapes.transpose(call.operand(), (0, *call.get("dims"))),
    **dict.fromkeys(("ZeroPadding1D", "ZeroPadding2D"), _zero_pad),
    **dict.fromkeys(("Cropping1D", "Cropping2D"), _crop),
    **dict.fromkeys(("Dropout", "SpatialDropout1D", "SpatialDropout2D"), _dropout),
    **dict.fromkeys(("GaussianNoise", "GaussianDropout", "AlphaDropout"), _training_only),
    **{f"Random{kind}": _training_only for kind in _AUGMENTATIONS},
}
# The classes that keras.applications defines for itself.
APPLICATION_LAYERS: dict[str, Converter] = {
    "LayerScale": _layer_scale,
    "StochasticDepth": lambda call: dropout(call.operand(), call.get("drop_path_rate"), whole=True),
    "CustomScaleLayer": _scaled_sum,
}

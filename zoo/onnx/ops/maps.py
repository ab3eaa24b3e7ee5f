"""The ops that move over the rows and columns of a map, as ONNX nodes."""

from typing import Any

import numpy as np

from zoo.graph import ops, sampling
from zoo.onnx.nodes import Operand, Value
from zoo.onnx.ops.site import Site, lower


def _window_attributes(op: ops.Window, site: Site) -> dict[str, Any]:
    geometry = {"kernel_shape": op.kernel, "strides": op.stride}
    if op.padding == "same" and op.stride != (1, 1) and op.span != (1, 1):
        return geometry | {"auto_pad": "SAME_UPPER"}
    _, height, width = site.x.shape
    top, bottom, left, right = op.sides(height, width)
    return geometry | {"pads": [top, left, bottom, right]}


@lower.register
def _conv(op: ops.Conv, site: Site, x: Value) -> Value:
    return convolve(op, site, x, *site.tensors)


def convolve(op: ops.Conv, site: Site, x: Value, *tensors: Operand) -> Value:
    return site.nodes.add("Conv", x, *tensors, dilations=op.dilation, group=op.groups, **_window_attributes(op, site))


@lower.register
def _conv_transpose(op: ops.ConvTranspose, site: Site, x: Value) -> Value:
    kernel, *bias = site.tensors
    top, bottom, left, right = op.crop
    geometry: dict[str, Any] = {"kernel_shape": op.kernel, "strides": op.stride, "pads": [top, left, bottom, right]}
    return site.nodes.add("ConvTranspose", x, kernel.swapaxes(0, 1), *bias, **geometry)


@lower.register
def _max_pool(op: ops.MaxPool, site: Site, x: Value) -> Value:
    return site.nodes.add("MaxPool", x, **_window_attributes(op, site))


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site, x: Value) -> Value:
    return site.nodes.add("AveragePool", x, count_include_pad=0, **_window_attributes(op, site))


@lower.register
def _global_pool(op: ops.GlobalPool, site: Site, x: Value) -> Value:
    pooled = site.nodes.add("GlobalMaxPool" if op.kind == "max" else "GlobalAveragePool", x)  # (N, C, 1, 1)
    return site.nodes.add("Flatten", pooled)  # (N, C)


@lower.register
def _pad(op: ops.Pad, site: Site, x: Value) -> Value:
    top, bottom, left, right = op.sides
    channels_before, channels_after = op.channels
    begins = [0, channels_before, top, left]
    ends = [0, channels_after, bottom, right]
    return site.nodes.add("Pad", x, np.array(begins + ends))


@lower.register
def _upsample(op: ops.Upsample, site: Site, x: Value) -> Value:
    attributes: dict[str, Any] = {"mode": "linear"}
    if op.method == "nearest":
        attributes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    scales = np.array([1.0, 1.0, *op.factor])
    return site.nodes.add("Resize", x, None, scales, **attributes)


@lower.register
def _stretch(op: ops.Stretch, site: Site, x: Value, like: Value) -> Value:
    nodes = site.nodes
    sizes = nodes.concat([nodes.add("Shape", x, end=2), nodes.add("Shape", like, start=2)], 0)
    return nodes.add("Resize", x, None, None, sizes, mode="linear")


@lower.register
def _resample(op: ops.Resample, site: Site, x: Value) -> Value:
    if pool := sampling.as_pool(op, site.x):
        return lower(pool, site, x)
    if convention := sampling.convention(op, site.x):
        return _resize(op, site, x, convention)
    rows, columns = sampling.matrices(op, site.x)
    x = site.nodes.add("MatMul", x, columns.T)  # (N, C, H, new W)
    return site.nodes.add("MatMul", rows, x)  # (N, C, new H, new W)


def _resize(op: ops.Resample, site: Site, x: Value, convention: sampling.Convention) -> Value:
    nodes = site.nodes
    attributes: dict[str, Any] = {"mode": op.method, "coordinate_transformation_mode": convention}
    if op.method == "cubic":
        attributes["cubic_coeff_a"] = float(op.cubic_slope)
    sizes = nodes.concat([nodes.batch_size(x), np.array([site.x.channels, *op.size])], 0)
    return nodes.add("Resize", x, None, None, sizes, **attributes)

"""Each op from its definition, in NumPy and NCHW."""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from zoo.graph import ops, sampling
from zoo.graph.values import map_type


def windows(x, kernel, stride, sides, fill=0.0, dilation=(1, 1)):
    x = np.pad(x, [(0, 0), (0, 0), sides[:2], sides[2:]], constant_values=fill)
    span = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    return sliding_window_view(x, span, (2, 3))[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def padding_sides(op, size):
    """(top, bottom, left, right). SAME is TensorFlow's: ceil(size / stride) outputs, and an odd pixel at the end."""
    if op.padding != "same":
        return op.padding
    dilation = op.dilation if isinstance(op, ops.Conv) else (1, 1)
    sides = []
    for length, kernel, stride, step in zip(size, op.kernel, op.stride, dilation, strict=True):
        last_start = (math.ceil(length / stride) - 1) * stride
        overhang = max(last_start + (kernel - 1) * step + 1 - length, 0)
        sides += [math.floor(overhang / 2), math.ceil(overhang / 2)]
    return tuple(sides)


def conv(op, x, sides, weight, bias=0.0):
    patches = np.split(windows(x, op.kernel, op.stride, sides, dilation=op.dilation), op.groups, 1)
    groups = [np.einsum("nchwij,ocij->nohw", *pair) for pair in zip(patches, np.split(weight, op.groups), strict=True)]
    return np.concatenate(groups, 1) + np.reshape(bias, (-1, 1, 1))


def bilinear(x, axis, length):
    at = (np.arange(length) + 0.5) * x.shape[axis] / length - 0.5
    return np.apply_along_axis(lambda line: np.interp(at, np.arange(len(line)), line), axis, x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
}


MATH = {"erf": np.vectorize(math.erf), "abs": np.abs, "round": np.rint}


def conv_transpose(op, x, weight, bias=0.0):
    (rows, columns), (height, width) = op.stride, x.shape[2:]
    y = np.zeros((len(x), op.filters, (height - 1) * rows + op.kernel[0], (width - 1) * columns + op.kernel[1]))
    for i, j in np.ndindex(op.kernel):
        share = np.einsum("nchw,oc->nohw", x, weight[:, :, i, j])
        y[:, :, i::rows, j::columns][:, :, :height, :width] += share
    top, bottom, left, right = op.crop
    return y[:, :, top : y.shape[2] - bottom, left : y.shape[3] - right] + np.reshape(bias, (-1, 1, 1))


def softmax(x, axis):
    shares = np.exp(x - x.max(axis, keepdims=True))
    return shares / shares.sum(axis, keepdims=True)


def sine_positions(channels, height, width):
    rows, columns = np.mgrid[1 : height + 1, 1 : width + 1]
    return np.array(
        [
            wave(2 * np.pi * shares / 10_000 ** (4 * pair / channels))
            for shares in (rows / height, columns / width)
            for pair in range(channels // 4)
            for wave in (np.sin, np.cos)
        ]
    )


def bicubic(plane, size, antialias):
    """PyTorch's is OpenCV's, or with antialiasing Pillow's."""
    height, width = size
    if antialias:
        return np.asarray(Image.fromarray(np.float32(plane)).resize((width, height), Image.Resampling.BICUBIC))
    return cv2.resize(np.float64(plane), (width, height), interpolation=cv2.INTER_CUBIC)


def compute(op, inputs, params, kind="map"):
    """`kind` is that of the first input. Only a plain tensor has its channels last."""
    x = inputs[0]
    if kind == "tensor" and isinstance(op, ops.Dense | ops.LayerNorm | ops.Rescale):
        return np.moveaxis(compute(op, [np.moveaxis(x, -1, 1)], params), 1, -1)

    def column(values):
        return np.reshape(values, (-1, *[1] * (x.ndim - 2)))

    sides = padding_sides(op, x.shape[2:]) if isinstance(op, ops.Window) else None
    match op:
        case ops.Conv():
            return conv(op, x, sides, **params)
        case ops.MaxPool():
            return windows(x, op.kernel, op.stride, sides, -np.inf).max((4, 5))
        case ops.AvgPool():
            return np.nanmean(windows(x, op.kernel, op.stride, sides, np.nan), (4, 5))
        case ops.GlobalPool():
            return x.max((2, 3)) if op.kind == "max" else x.mean((2, 3))
        case ops.Dense():
            return np.einsum("nc...,oc->no...", x, params["weight"]) + column(params.get("bias", 0))
        case ops.LayerNorm():
            centred = x - x.mean(1, keepdims=True)
            scaled = centred / np.sqrt(x.var(1, keepdims=True) + op.epsilon)
            return scaled * column(params["weight"]) + column(params["bias"])
        case ops.Scale():
            return x * column(params["weight"])
        case ops.ClassToken():
            return np.concatenate(
                [params["weight"].reshape(1, -1, 1).repeat(len(x), 0), x.reshape(*x.shape[:2], -1)], 2
            )
        case ops.Position():
            return x + params["weight"][0].T
        case ops.GridPosition():
            table = params["weight"][0].T  # (C, 1 + learnt patches)
            planes = [bicubic(plane.reshape(op.grid), x.shape[2:], op.antialias).ravel() for plane in table[:, 1:]]
            return inputs[1] + np.concatenate([table[:, :1], planes], 1)
        case ops.Attention():
            query, key, value = np.moveaxis(x.reshape(len(x), 3, op.heads, -1, x.shape[2]), 1, 0)
            shares = np.exp(np.einsum("nhci,nhcj->nhij", query, key) / math.sqrt(query.shape[2]))
            mixed = np.einsum("nhij,nhcj->nhci", shares / shares.sum(3, keepdims=True), value)
            return mixed.reshape(len(x), -1, x.shape[2])
        case ops.CrossAttention():
            query, key, value = (each.reshape(len(x), op.heads, -1, each.shape[2]) for each in inputs)
            shares = softmax(np.einsum("nhci,nhcj->nhij", query, key) / math.sqrt(query.shape[2]), 3)
            return np.einsum("nhij,nhcj->nhci", shares, value).reshape(x.shape)
        case ops.ToTokens():
            return x.reshape(*x.shape[:2], -1)
        case ops.LearntTokens():
            return params["weight"].swapaxes(1, 2).repeat(len(x), 0).astype(x.dtype)
        case ops.SinePositions():
            return sine_positions(*x.shape[1:])[None].repeat(len(x), 0)
        case ops.FirstToken():
            return x[..., 0]
        case ops.Grid():
            return inputs[1][..., 1:].reshape(x.shape)
        case ops.BatchNorm():
            gamma, beta, mean, variance = map(column, params.values())
            return (x - mean) / np.sqrt(variance + op.epsilon) * gamma + beta
        case ops.LRN():
            sums = [(x[:, max(0, c - op.radius) : c + op.radius + 1] ** 2).sum(1) for c in range(x.shape[1])]
            return x / (op.bias + op.alpha * np.stack(sums, 1)) ** op.beta
        case ops.Activation(function="leaky_relu"):
            return np.where(x > 0, x, op.slope * x)
        case ops.Activation():
            return ACTIVATIONS[op.function](x)
        case ops.L2Normalize():
            return x / np.linalg.norm(x, axis=1, keepdims=True)
        case ops.Rescale():
            return x * column(op.scale) + column(op.offset)
        case ops.Dropout():
            return x
        case ops.Flatten():
            return x.reshape(len(x), -1)
        case ops.Expand():
            return x[..., None, None]
        case ops.Pad():
            return np.pad(x, [(0, 0), op.channels, op.sides[:2], op.sides[2:]])
        case ops.Upsample(method="nearest"):
            return x.repeat(op.factor[0], 2).repeat(op.factor[1], 3)
        case ops.Upsample():
            return bilinear(bilinear(x, 2, x.shape[2] * op.factor[0]), 3, x.shape[3] * op.factor[1])
        case ops.Stretch():
            return bilinear(bilinear(x, 2, inputs[1].shape[2]), 3, inputs[1].shape[3])
        case ops.Add():
            return sum(inputs)
        case ops.Multiply():
            return math.prod(inputs)
        case ops.Concat():
            return np.concatenate(inputs, 1 + op.axis)
        case ops.ConvTranspose():
            return conv_transpose(op, x, **params)
        case ops.Resample():
            rows, columns = sampling.matrices(op, map_type(*x.shape[1:]))
            return rows @ x @ columns.T
        case ops.GroupNorm():
            groups = x.reshape(len(x), op.groups, -1)
            scaled = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + op.epsilon)
            return scaled.reshape(x.shape) * column(params["weight"]) + column(params["bias"])
        case ops.Affine():
            return x * params["weight"] + params["bias"]
        case ops.PReLU():
            return np.where(x > 0, x, x * column(params["weight"]))
        case ops.Shuffle():
            return x.reshape(len(x), op.groups, -1, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)
        case ops.Binary():
            return getattr(np, op.function)(*inputs).astype(x.dtype)
        case ops.Math():
            return (MATH.get(op.function) or getattr(np, op.function))(x)
        case ops.Power():
            return x**op.exponent
        case ops.Clip():
            return np.clip(x, -np.inf if op.low is None else op.low, np.inf if op.high is None else op.high)
        case ops.ToTensor():
            return np.moveaxis(x, 1, 3) if op.channels_last else x
        case ops.ToMap():
            return np.moveaxis(x, 3, 1) if op.channels_last else x
        case ops.Reshape():
            return x.reshape(len(x), *op.shape)
        case ops.Transpose():
            return x.transpose(0, *(1 + axis for axis in op.axes))
        case ops.Slice():
            return x.take(range(x.shape[1 + op.axis])[op.start : op.stop : op.step], 1 + op.axis)
        case ops.Take():
            return x.take(op.indices, 1 + op.axis)
        case ops.Reduce(function="argmax"):
            return x.argmax(1 + op.axes[0], keepdims=True).astype(x.dtype)
        case ops.Reduce():
            return getattr(x, op.function)(tuple(1 + axis for axis in op.axes), keepdims=True)
        case ops.Softmax():
            return np.log(softmax(x, 1 + op.axis)) if op.log else softmax(x, 1 + op.axis)
        case ops.MatMul():
            return x @ inputs[1]
        case ops.Table():
            return params["weight"][None].repeat(len(x), 0).astype(x.dtype)
    raise NotImplementedError(op)


def run(graph, weights, batch):
    def apply(node, inputs):
        params = {role: weights[name] for role, name in graph.tensors(node.name).items()}
        return compute(node.op, inputs, params, graph.input_type(node.name).kind)

    results = graph.run(batch.astype(np.float64), apply)
    kinds = [graph.types[name].kind for name in graph.outputs]
    # A backend's tokens are (batch, length, channels).
    return [x.swapaxes(1, 2) if kind == "tokens" else x for x, kind in zip(results, kinds, strict=True)]

"""Rounding one kernel to int8, so that the layer's outputs on typical inputs change least.

Weights are rounded one after another, and each makes up for the errors of those before it, as far as their inputs are
correlated. That is GPTQ (Frantar et al., 2022, https://arxiv.org/abs/2210.17323), in the form without an inverse that
Chee et al. call LDLQ (2023, https://arxiv.org/abs/2307.13304).
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.int8 import TOP_CODE

_DAMPING = 0.01
_SAMPLES = 4096
_MOST_SAMPLED_NUMBERS = 2**25
_COLUMNS = 576  # that make up for each other. The cost grows with this
_BLOCK = 48  # columns between two matrix products
_MOST_PAIR = 128  # 255 times this fits 16 bits
_MOST_BIAS_CODE = 2**29
_LEAST_STEP = 1e-20


def choose_steps(kernel: Array, bias: Array, input_step: float) -> Array:
    """One for each filter, so that its codes fit 8 bits, and its bias 32.

    A CPU without VNNI adds the products of two neighbouring channels in 16 bits, which saturate. So the codes of such a
    pair must not add up to more than 128. With an odd count of channels, any two may meet.
    """
    filters, channels = kernel.shape[:2]
    taps = kernel.reshape(filters, channels, -1)
    largest = np.abs(taps).max((1, 2))
    if channels % 2 == 0:
        pair = np.abs(taps[:, 0::2] + taps[:, 1::2]).max((1, 2))
    else:
        pair = largest if channels == 1 else 2 * largest  # depthwise kernels widen first
    steps = np.max([largest / TOP_CODE, pair / _MOST_PAIR, np.abs(bias) / (input_step * _MOST_BIAS_CODE)], 0)
    return np.asarray(np.maximum(steps, _LEAST_STEP), np.float32)


def sample_patches(op: ops.Op, inputs: Sequence[Array], width: int) -> Array:
    """(samples, width): what the layer sees at some places of each picture, in the order of a filter's weights."""
    rng = np.random.default_rng(0)
    count = math.ceil(min(_SAMPLES, _MOST_SAMPLED_NUMBERS / width) / len(inputs))
    samples = []
    for x in inputs:
        patches = _windows(op, x[0]) if isinstance(op, ops.Conv) else x.reshape(1, -1, width)
        places = rng.permutation(patches.shape[0] * patches.shape[1])[:count]
        samples.append(patches[np.unravel_index(places, patches.shape[:2])].reshape(-1, width))
    return np.concatenate(samples)


def _windows(op: ops.Conv, x: Array) -> Array:
    """A view of (rows, columns, channels, kernel's height, kernel's width)."""
    top, bottom, left, right = op.sides(*x.shape[1:])
    padded = np.pad(x, ((0, 0), (top, bottom), (left, right))) if top or bottom or left or right else x
    windows = sliding_window_view(padded, op.span, (1, 2))
    return np.moveaxis(windows[:, :: op.stride[0], :: op.stride[1], :: op.dilation[0], :: op.dilation[1]], 0, 2)


def round_kernel(kernel: Array, steps: Array, patches: Array) -> Array:
    """The codes. A grouped conv's patches are wider than a filter, by the count of groups."""
    width = kernel[0].size
    groups = patches.shape[1] // width
    exact = (kernel.reshape(-1, width) / steps[:, None]).reshape(groups, -1, width).swapaxes(1, 2)
    seen = patches.reshape(-1, groups, width).swapaxes(0, 1)  # (groups, samples, width)
    parts = [slice(start, start + _COLUMNS) for start in range(0, width, _COLUMNS)]
    codes = np.concatenate([_round_in_turn(exact[:, part], _find_feedback(seen[..., part])) for part in parts], 1)
    return np.ascontiguousarray(codes.swapaxes(1, 2).reshape(kernel.shape))


def _find_feedback(seen: Array) -> Array:
    """(groups, columns, columns), lower triangular: how much of each earlier column's error a column takes on."""
    _, samples, columns = seen.shape
    seen = np.ascontiguousarray(seen)
    moments = (seen.swapaxes(1, 2) @ seen).astype(np.float64)
    # The fewer the samples, the less their correlations are trusted.
    damping = (_DAMPING + 0.1 * columns / samples) * np.trace(moments, axis1=1, axis2=2) / columns
    moments += np.eye(columns) * np.where(damping > 0, damping, 1)[:, None, None]
    upper = np.linalg.cholesky(moments[:, ::-1, ::-1])[:, ::-1, ::-1]
    return np.ascontiguousarray((upper / np.diagonal(upper, axis1=1, axis2=2)[:, None]).swapaxes(1, 2), np.float32)


def _round_in_turn(exact: Array, feedback: Array) -> Array:
    """`exact` is (groups, columns, filters), in steps."""
    exact = np.ascontiguousarray(exact)
    codes, errors = np.empty(exact.shape, np.int8), np.empty_like(exact)
    for start in range(0, exact.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        aims = exact[:, block] + feedback[:, block, :start] @ errors[:, :start]
        for column in range(start, start + aims.shape[1]):
            carried = feedback[:, column : column + 1, start:column] @ errors[:, start:column]
            codes[:, column] = np.rint(aims[:, column - start] + carried[:, 0]).clip(-TOP_CODE, TOP_CODE)
            errors[:, column] = exact[:, column] - codes[:, column]
    return codes

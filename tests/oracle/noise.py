"""Weights and inputs that the PyTorch oracle and the tests both make, from a tensor's name and shape alone.

NumPy's legacy generator is used because its stream never changes.
"""

import math
import re
import zlib

import numpy as np
from PIL import Image


def uniform(name, shape, low, high):
    steps = np.random.RandomState(zlib.crc32(name.encode())).randint(0, 2**16, shape, np.uint16)
    return steps * np.float32((high - low) / 2**16) + np.float32(low)


def weights(shapes):
    return {name: _tensor(name, tuple(shape)) for name, shape in shapes.items()}


def steady_weights(shapes, gain=1.0):
    """For any naming. A batch norm's variance is small enough for its epsilon to show, and its scale undoes that.

    With too little `gain` a deep model forgets its input, and with too much it magnifies rounding errors.
    """
    tensors = weights(shapes)
    for name in [name for name in shapes if name.endswith("running_var")]:
        scale = name.replace("running_var", "weight")
        tensors[scale] = tensors[name] ** 0.5 * uniform(scale, tuple(shapes[name]), 0.06 * gain, 0.1 * gain)
        tensors[name] = tensors[name] * np.float32(0.01)
    return tensors


def find_gain(run):
    """The least gain at which `run(gain)` gives unlike outputs for its first two inputs, and those outputs."""
    for gain in (1.0, 1.1, 1.2, 1.25, 1.3, 1.35, 1.4, 1.45, 1.5, 1.6, 1.7):
        outputs = run(gain)
        if np.abs(outputs[0] - outputs[1]).max() > 1e-2 * np.abs(outputs).max():
            return gain, outputs
    raise AssertionError("the model forgets its input")


def pictures():
    """Pillow images of unlike shapes, so that a centre crop leaves every kind of remainder."""
    shapes = [(90, 90), (70, 101), (70, 102), (103, 70), (104, 70)]
    return [Image.fromarray(uniform("picture", (*shape, 3), 0, 255).astype(np.uint8)) for shape in shapes]


def checksum(shapes):
    return zlib.crc32(repr(sorted((name, tuple(shape)) for name, shape in shapes.items())).encode())


def images(size):
    """Two unlike images, NCHW."""
    return uniform("images", (2, 3, size, size), -1, 1) * np.float32([0.5, 2]).reshape(2, 1, 1, 1)


def _tensor(name, shape):
    if len(shape) == 3:
        return uniform(name, shape, -1, 1)
    if len(shape) > 1:
        bound = math.sqrt(6 / math.prod(shape[1:]))
        return uniform(name, shape, -bound, bound)
    if name.endswith(("running_var", ".scale")):
        return uniform(name, shape, 0.5, 1.5)
    if name.endswith("weight"):
        ends_branch = name.endswith(("bn2.weight", "bn3.weight", "conv2.bn.weight"))
        if name.startswith("blocks."):  # a MobileNet would forget its input if a block without a shortcut were damped
            ends_branch = bool(re.fullmatch(r"blocks\.\d\.[1-9]\.bn3\.weight", name))
        return uniform(name, shape, 0.2, 0.6) if ends_branch else uniform(name, shape, 0.5, 1.5)
    return uniform(name, shape, -0.2, 0.2)

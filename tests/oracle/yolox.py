"""The inputs that the official YOLOX and the tests both get."""

import numpy as np

from tests.oracle import noise

SIZE = (96, 128)
STRIDES = (8, 16, 32)
CLASSES = 3
ROWS = {
    "yolox_nano": (0.33, 0.25, True),
    "yolox_tiny": (0.33, 0.375, False),
    "yolox_s": (0.33, 0.5, False),
    "yolox_m": (0.67, 0.75, False),
    "yolox_l": (1.0, 1.0, False),
    "yolox_x": (1.33, 1.25, False),
}


def maps():
    """Raw outputs for three pictures, NCHW. Boxes are one to seven cells wide."""
    outputs = []
    for stride in STRIDES:
        raw = noise.uniform(f"map {stride}", (3, 5 + CLASSES, SIZE[0] // stride, SIZE[1] // stride), -1, 1)
        raw[:, 2:4] += 1
        raw[:, 4:] *= 4
        outputs.append(raw.astype(np.float64))
    return outputs


def truth():
    """Corners and labels, padded with zeros: a picture with four boxes, one with none, and a crowded one."""
    low = noise.uniform("low", (3, 60, 2), 0, 1) * (90, 60)
    boxes = np.concatenate([low, low + noise.uniform("size", (3, 60, 2), 2, 36)], 2)
    boxes[0, 0] = (3, 2, 120, 90)
    boxes[0, 4:] = boxes[1] = 0
    return boxes, np.floor(noise.uniform("labels", (3, 60), 0, CLASSES)).astype(np.float64)

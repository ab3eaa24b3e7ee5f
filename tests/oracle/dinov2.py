"""What make_dinov2.py recorded."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np

from tests.oracle import noise

HERE = Path(__file__).parent
SIZES = [(70, 70), (28, 28), (42, 112), (98, 98), (75, 53)]  # the learnt one, and others that need resampling


@cache
def recorded():
    return json.loads(gzip.decompress((HERE / "dinov2.json.gz").read_bytes()))


@cache
def outputs():
    return dict(np.load(HERE / "dinov2.npz"))


def images(size):
    return noise.uniform("images", (2, 3, *size), -1, 1)


def weights(shapes):
    """With layer scales that let each block matter."""
    scales = [name for name in shapes if name.endswith(("gamma", "lambda1"))]
    return noise.weights(shapes) | {name: noise.uniform(name, shapes[name], 0.2, 1) for name in scales}

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo import backend as backends
from zoo.graph.arrays import relayout
from zoo.graph.initializers import lively_weights

ROOT = Path(__file__).parents[1]
TINY = {"depth": 8, "width": 4}


@cache
def oracle():
    """What torchvision and timm gave; see tests/oracle/make_expected.py."""
    return dict(np.load(ROOT / "tests/oracle/expected.npz"))


def with_exhaustive(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.exhaustive) for name in names]


def lively(name, backend, **options):
    model = zoo.build(name, backend, **options)
    zoo.load_weights(model, lively_weights(zoo.describe(model).graph))
    return model


def tiny(backend, **options):
    return lively("resnet_cifar20", backend, **TINY | options)


def noise(spec, count=2):
    return np.random.default_rng(1).standard_normal((count, *spec.graph.input_shape), np.float32)


def outputs(model, batch):
    """An eager call in inference mode, NCHW in and out whatever the model's layout."""
    backend, identity = backends.identify(model)
    results = backend.run(model, relayout(batch, "NCHW", identity.data_format))
    return [relayout(result, identity.data_format, "NCHW") for result in results]


def assert_parity(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_parity(*pair)
        return
    assert actual.shape == expected.shape
    assert np.abs(expected).max() > 0
    assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()


def assert_same_weights(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert actual[name].dtype == expected[name].dtype, name
        assert np.array_equal(actual[name], expected[name]), name


def python(*arguments, env=None, check=True):
    """A fresh interpreter."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done

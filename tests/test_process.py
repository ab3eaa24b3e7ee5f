import ctypes
import os
import platform
import random
import re

import numpy as np
import pytest

import zoo
from tests import support
from zoo.base import process

NAMES = ("OMP_NUM_THREADS", "MKL_DEBUG_CPU_TYPE", "TF_ENABLE_ONEDNN_OPTS")


@pytest.mark.parametrize(
    ("traits", "before", "after"),
    [
        ({"AuthenticAMD", "avx2"}, {}, ("6", "5", "1")),
        ({"AuthenticAMD", "avx2", "avx512f"}, {}, ("6", "5", "1")),
        ({"AuthenticAMD", "avx2", "avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}, {}, ("6", "7", "1")),
        ({"GenuineIntel", "avx2"}, {}, ("6", None, "1")),
        ({"AuthenticAMD"}, {}, ("6", None, None)),
        ({"AuthenticAMD", "avx2"}, dict.fromkeys(NAMES, "0"), ("0", "0", "0")),
    ],
)
def test_tune_cpu_sets_only_what_suits_and_is_unset(traits, before, after, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(before))
    monkeypatch.setattr(process, "cpu_traits", lambda: traits)
    monkeypatch.setattr(process, "cpu_count", lambda: 6)
    zoo.tune_cpu()
    assert os.environ.get(NAMES[2]) == before.get(NAMES[2])
    zoo.tune_cpu(onednn=True)
    assert tuple(map(os.environ.get, NAMES)) == after


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these settings")
def test_freed_memory_is_kept_for_the_block_alone():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p

    def comes_from_the_heap():
        address = libc.malloc(2**30)
        is_in_heap = address < libc.sbrk(0)
        libc.free(ctypes.c_void_p(address))
        return is_in_heap

    with process.reusing_memory():
        assert comes_from_the_heap()
    assert not comes_from_the_heap()


def test_building_and_predicting_leave_global_state_alone(backend):
    import keras
    import paddle

    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tobytes(),
            np.random.get_state()[2],
            re.sub(r"0x\w+", "", str(paddle.get_rng_state()[0])),
            paddle.get_default_dtype(),
            paddle.in_dynamic_mode(),
            paddle.base.framework._dygraph_tracer()._train_mode,
            paddle.get_flags(["FLAGS_use_onednn"]),
            keras.config.dtype_policy().name,
        )

    paddle.set_default_dtype("float64")
    keras.config.set_dtype_policy("mixed_float16")
    try:
        before = state()
        model = support.lively("vgg16_bn_cifar", backend, width=2, hidden=4)
        batch = support.noise(zoo.describe(model))
        (eager,) = support.outputs(model, batch)
        support.assert_parity(zoo.Predictor(model, data_format="NCHW").run(batch), eager)
        assert eager.dtype == np.float32
        assert state() == before
    finally:
        paddle.set_default_dtype("float32")
        keras.config.set_dtype_policy("float32")

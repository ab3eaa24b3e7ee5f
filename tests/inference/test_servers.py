"""A Predictor among threads, batch sizes and processes. benchmarks.serving.py measures what these only count."""

import copy
import ctypes
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests import support
from tests.support import assert_parity, tiny
from zoo.inference import answering


def run_from_threads(predictor, model):
    """Twenty batch sizes, of which eight come at once."""
    batch = support.noise(zoo.describe(model), 20)
    (expected,) = support.outputs(model, batch)
    sizes = np.random.default_rng(0).permutation(20) + 1
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(predictor.run, [batch[:size] for size in sizes]))
    assert_parity(actual, [expected[:size] for size in sizes])


def test_tensorflow_traces_once_for_all_threads_and_batch_sizes(monkeypatch):
    import keras

    traces, stateless_call = [], keras.Model.stateless_call

    def counted_call(*arguments, **options):
        traces.append(threading.get_ident())
        return stateless_call(*arguments, **options)

    monkeypatch.setattr(keras.Model, "stateless_call", counted_call)
    model = tiny("tf", data_format="NCHW")
    run_from_threads(zoo.Predictor(model), model)
    assert len(traces) == 1


@pytest.fixture
def paddle_calls(monkeypatch):
    """The thread and the batch size of each call of `paddle.inference`, which copies the weights for each pair."""
    from paddle import inference

    calls, run = [], inference.Predictor.run

    def counted_run(predictor):
        calls.append((threading.get_ident(), predictor.get_input_handle("input").shape()[0]))
        return run(predictor)

    monkeypatch.setattr(inference.Predictor, "run", counted_run)
    return calls


def test_paddle_meets_one_thread_and_at_most_five_of_twenty_batch_sizes(paddle_calls):
    model = tiny("paddle")
    run_from_threads(zoo.Predictor(model), model)
    assert 1 < len(set(paddle_calls)) <= 5


def test_all_callers_share_the_threads_that_decode(monkeypatch):
    threads, preprocess = set(), answering.preprocess_with_frame

    def watched_preprocess(*arguments):
        threads.add(threading.current_thread())
        return preprocess(*arguments)

    monkeypatch.setattr(answering, "preprocess_with_frame", watched_preprocess)
    predictor = zoo.Predictor(tiny("paddle"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(predictor.predict, [np.zeros((40, 40, 3), np.uint8)] * 32))
    assert 1 <= len(threads) <= 8


def test_a_steady_batch_size_runs_whole_on_paddle(paddle_calls):
    predictor = zoo.Predictor(tiny("paddle"))
    for _ in range(2):
        predictor.run(support.noise(predictor.spec, 7))
    assert [size for _, size in paddle_calls] == [7, 7]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_paddle_predictor_leaves_the_thread_counts_as_they_were(threads):
    import paddle

    libraries = [Path(paddle.__file__).with_name("libs") / name for name in ("libiomp5.so", "libmklml_intel.so")]
    if not all(path.exists() for path in libraries):
        pytest.skip("this build of Paddle has no MKL")
    openmp, mkl = map(ctypes.CDLL, libraries)

    def counts():
        return openmp.omp_get_max_threads(), mkl.MKL_Get_Max_Threads()

    usual = openmp.omp_get_max_threads()
    paddle.base.core.set_num_threads(threads)
    try:
        before = counts()
        predictor = zoo.Predictor(tiny("paddle"))
        assert counts() == before
        predictor.run(support.noise(predictor.spec))
        assert counts() == before
    finally:
        paddle.base.core.set_num_threads(usual)


def test_an_error_on_paddles_thread_reaches_the_caller():
    from zoo.paddle import engine_thread

    with pytest.raises(ZeroDivisionError):
        engine_thread.call(lambda: 1 / 0)
    assert engine_thread.call(lambda: 2) == 2


def test_a_pickle_is_refused_with_a_remedy_and_a_copy_works(backend):
    predictor = zoo.Predictor(tiny(backend), data_format="NCHW")
    with pytest.raises(zoo.ZooError, match=r"cannot be pickled.*make the Predictor there"):
        pickle.dumps(predictor.predict)
    batch = support.noise(predictor.spec)
    assert np.array_equal(copy.deepcopy(predictor).run(batch), predictor.run(batch))


FORKS = """
import importlib, os, signal, sys
import numpy as np
import zoo

path, package = sys.argv[1:]
options = {"engine": "openvino"} if package == "onnx" else {"backend": package}
picture = np.zeros((32, 32, 3), np.uint8)

def in_child(get_predictor):
    if os.fork():
        assert os.wait()[1] == 0
        return
    signal.alarm(60)
    try:
        print(get_predictor().predict(picture)[0].predictions[0].index, flush=True)
    except zoo.ZooError as error:
        print(error, flush=True)
    globals().pop("predictor", None)  # freeing it must not wait for the lost threads
    os._exit(0)

importlib.import_module(f"zoo.{package}.runtime")
in_child(lambda: zoo.Predictor(path, **options))
predictor = zoo.Predictor(path, **options)
print(predictor.predict(picture)[0].predictions[0].index, flush=True)
in_child(lambda: predictor)
in_child(lambda: zoo.Predictor(path, **options))
"""


@pytest.mark.parametrize("package", support.with_exhaustive(["tf", "paddle", "onnx"], ["paddle"]))
def test_a_fork_before_the_engine_starts_works_and_one_after_is_told_what_to_do(package, tmp_path):
    zoo.save(tiny("paddle"), tmp_path / "m.safetensors")
    output = support.python("-c", FORKS, tmp_path / "m.safetensors", package).stdout
    forked_early, parent, inherited, made_anew = output.splitlines()
    assert forked_early == parent
    for answer in (inherited, made_anew):
        assert "Make each Predictor in its worker" in answer

"""The rewrite against plain convs, and the choice of layers."""

import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate2d

import zoo
from tests.support import assert_parity, noise
from zoo.backends.referee import WITHOUT_FRAMEWORK, referee_runner
from zoo.base.arrays import relayout
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.winograd import transforms
from zoo.graph.winograd.choice import TILES, Work, choose_tiles
from zoo.graph.winograd.rule import can_tile, with_winograd
from zoo.inference import engines

COSTS = Work(products=1, cached=18, moved=27, kernel=24, calls=0)


@pytest.mark.parametrize("tile", TILES)
def test_the_matrices_give_scipys_correlation_in_float32(tile):
    rng = np.random.default_rng(0)
    windows, kernels = rng.random((64, tile[0] + 2, tile[1] + 2)), rng.standard_normal((64, 3, 3))
    expected = sum(correlate2d(window, kernel, "valid") for window, kernel in zip(windows, kernels, strict=True))
    matrices = transforms.for_tile(*tile)
    V = np.float32(windows.reshape(64, -1)) @ np.float32(matrices.B_T.T)
    U = np.float32(kernels.reshape(64, -1)) @ np.float32(matrices.G.T)
    actual = np.float32(matrices.A_T) @ (U * V).sum(0)
    assert np.abs(actual - expected.ravel()).max() < 3e-5 * np.abs(expected).max()


def describe(height, width, padding=1, pool=2, function="relu"):
    """Tiled convs before and after each thing that the joining rules know, with outputs on the way."""
    g = zoo.Builder(input_size=(height, width))
    x = g.activation(g.conv("a", g.input, 8, 3, padding=padding, bias=True), function, 0.1 * (function == "leaky_relu"))
    x = g.max_pool(g.relu(g.conv("b", x, 6, 3)), pool, pool)
    shortcut = g.conv("narrow", x, 4, 1)
    first = g.relu(g.apply(ops.Add(), g.conv("c", x, 4, 3, bias=True), shortcut))
    second = g.apply(ops.Add(), first, g.relu(g.conv("d", first, 4, 3)))
    raw = g.conv("e", second, 5, 3, bias=True)
    gate = g.expand(g.global_pool(raw))
    results = g.max_pool(g.relu(raw), 3, 2, 1), raw, g.apply(ops.Add(), g.conv("f", first, 5, 3), gate)
    return zoo.ModelSpec(g.finish(*results), task=zoo.describe("resnet_cifar20", features_only=True).task)


def check_on_engine(engine, backend, spec, tile):
    runtime = engines.load_runtime(engine, backend)
    weights, batch = lively_weights(spec.graph), noise(spec, 3)
    graph, tiled_weights = with_winograd(spec.graph, weights, dict.fromkeys("abcdef", tile))
    assert not any(can_tile(node.op) for node in graph.nodes)
    actual = runtime.compile(evolve(spec, graph=graph), tiled_weights)(relayout(batch, "NCHW", runtime.DATA_FORMAT))
    assert_parity(graph.relayout_outputs(actual, runtime.DATA_FORMAT, "NCHW"), run_plain(spec, weights, batch))


def run_plain(spec, weights, batch):
    return referee_runner(WITHOUT_FRAMEWORK, spec, weights, "NCHW")(batch)


@settings(max_examples=12)
@given(
    st.integers(9, 30),
    st.integers(9, 30),
    st.sampled_from([0, 1, 2, "same"]),
    st.sampled_from([1, 2, 3]),
    st.sampled_from(["relu", "leaky_relu", "sigmoid", "softmax"]),
    st.sampled_from(TILES),
)
def test_tiled_convs_give_onnx_runtimes_plain_ones_on_openvino(height, width, padding, pool, function, tile):
    check_on_engine("openvino", None, describe(height, width, padding, pool, function), tile)


@pytest.mark.parametrize(("size", "tile"), [((16, 24), (8, 4)), ((13, 11), (5, 5))])
def test_tiled_convs_give_onnx_runtimes_plain_ones_on_a_backend(backend, size, tile):
    check_on_engine("native", backend, describe(*size), tile)


def test_a_chain_of_tiled_convs_and_pools_gathers_once_for_each_conv():
    graph = zoo.describe("vgg11", input_size=32).graph
    graph = graph.ending_at([graph.features[-1]])
    tiles = {node.name: (4, 4) for node in graph.nodes if can_tile(node.op)}
    tiled, _ = with_winograd(graph, {name: np.zeros(each.shape, "f") for name, each in graph.params.items()}, tiles)
    assert sum(isinstance(node.op, ops.Take) for node in tiled.nodes) == len(tiles) + 1
    assert sum(isinstance(node.op, ops.ToMap) for node in tiled.nodes) == 1


def test_wide_convs_are_tiled_and_small_maps_only_in_a_batch():
    graph = zoo.describe("resnet18").graph
    alone, in_batch = choose_tiles(graph, 1, COSTS), choose_tiles(graph, 8, COSTS)
    assert {graph.shapes[name][1] for name in in_batch} == {28, 14, 7}
    assert 7 not in {graph.shapes[name][1] for name in alone}


@pytest.mark.parametrize("name", ["mobilenet_v2", "resnext50_32x4d", "resnet_cifar20", "convnext_tiny"])
def test_nothing_is_tiled_in_a_model_of_narrow_or_grouped_convs(name):
    assert choose_tiles(zoo.describe(name).graph, 8, COSTS) == {}

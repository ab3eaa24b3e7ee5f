import itertools
from typing import get_args

import numpy as np
import pytest

import zoo
from tests.graph import imported_ops, reference
from tests.importers.gradients import first_layer_gradient
from tests.support import outputs
from zoo.backends import lookup as backends
from zoo.base import schema
from zoo.base.arrays import difference
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.optimize import for_inference
from zoo.graph.spec import UNSCALED, BuiltSpec
from zoo.graph.task_records import FeatureMaps
from zoo.graph.values import ONES
from zoo.loading.reference import Loaded

FUNCTIONS = get_args(ops.Function)
ON_MAPS = [
    ops.Conv(filters=4, kernel=(3, 3), stride=(2, 2), padding="same", bias=True),
    ops.Conv(filters=4, kernel=(2, 4), padding="same"),
    ops.Conv(filters=4, kernel=(3, 2), stride=(1, 2), padding=(0, 1, 2, 3)),
    ops.Conv(filters=4, kernel=(3, 3), dilation=(2, 2), padding="same"),
    ops.Conv(filters=4, kernel=(3, 3), groups=2, bias=True),
    ops.Conv(filters=6, kernel=(3, 3), groups=6, stride=(2, 2), padding=(1, 1, 1, 1)),
    ops.Conv(filters=12, kernel=(3, 3), groups=6, padding="same", bias=True),
    ops.Conv(filters=6, kernel=(3, 3), groups=6, stride=(2, 1), padding=(1, 1, 1, 1), bias=True),
    ops.Conv(filters=6, kernel=(3, 3), groups=6, stride=(1, 2), padding="same"),
    ops.Conv(filters=6, kernel=(3, 3), groups=6, dilation=(2, 2), padding=(2, 2, 2, 2)),
    *(
        pool(kernel=(kernel, kernel), stride=(stride, stride), padding=padding)
        for pool in (ops.MaxPool, ops.AvgPool)
        for kernel, stride, padding in [(3, 2, "same"), (2, 2, "same"), (2, 1, "same"), (3, 2, ops.NO_PADDING)]
    ),
    ops.MaxPool(kernel=(3, 3), stride=(2, 2), padding=(1, 1, 1, 1)),
    ops.MaxPool(kernel=(13, 13), padding="same"),
    ops.MaxPool(kernel=(1, 1), stride=(2, 2)),
    ops.GlobalPool("max"),
    ops.GlobalPool("average"),
    ops.BatchNorm(1e-2),
    ops.LRN(2, 1.5, 0.3, 0.75),
    ops.Rescale((2.0,), (-1.0,)),
    ops.Rescale((1.0, 2.0, 3.0, 4.0, 5.0, 6.0), (0.5,)),
    ops.Dropout(0.5),
    ops.LayerNorm(1e-3),
    ops.Dense(4),
    ops.Dense(6, bias=False),
    ops.Scale(ONES),
    ops.Pad((1, 2, 3, 0)),
    ops.Pad(channels=(1, 2)),
    ops.Upsample((2, 3)),
    ops.Upsample((2, 3), "bilinear"),
]


def every_op(size, flatten):
    """One model with each op as an output, so that it is built once."""
    g = zoo.Builder(size, 6)
    values = [g.apply(op, g.input) for op in ON_MAPS]
    pooled = g.global_pool(g.input)
    vector = g.dense("vector", g.flatten(g.input) if flatten else pooled, 6)
    gate = g.apply(ops.Expand(), vector)
    values += [vector, gate, g.apply(ops.Multiply(), g.input, gate), g.add(g.input, gate, g.input)]
    values += [g.concat(g.input, g.relu(g.input)), g.concat(vector, g.relu(vector)), g.apply(ops.L2Normalize(), vector)]
    values += [g.batch_norm("norm1d", vector), g.activation(vector, "softmax")]
    values += [g.layer_norm("layer_norm1d", vector), g.apply(ops.Scale(ONES), g.dense("scaled", g.input, 5))]
    coarse = g.conv("coarse", g.input, 8, 3, 3)
    values += [g.apply(ops.Stretch(), *pair) for pair in [(coarse, g.input), (g.input, coarse), (gate, coarse)]]
    wide = g.conv("wide", g.input, 8, 1)
    positions = g.apply(ops.SinePositions(), wide)
    places = g.apply(ops.ToTokens(), positions)
    queries = g.apply(ops.LearntTokens(ONES, 5), places)
    values += [
        positions,
        g.apply(ops.ToTokens(), wide),
        queries,
        g.apply(ops.CrossAttention(2), queries, places, g.dense("value", places, 8)),
    ]
    if flatten:
        tokens = g.apply(ops.Position(ONES), g.apply(ops.ClassToken(ONES), g.input))
        mixed = g.apply(ops.Attention(2), g.dense("qkv", g.layer_norm("token_norm", tokens), 18))
        values += [tokens, mixed, g.apply(ops.FirstToken(), mixed), g.apply(ops.Grid(), g.input, g.add(tokens, mixed))]
        values.append(g.apply(ops.TokenScale(ONES), g.dense("token_dense", tokens, 6)))
        for grid, antialias in itertools.product([(13, 5), (8, 11)], [False, True]):
            values.append(g.apply(ops.GridPosition(ONES, grid, antialias), g.input, tokens))
    # Engines fuse an activation into the layer before it.
    for function in FUNCTIONS:
        x = g.batch_norm(f"{function}_norm", g.conv(f"{function}_conv", g.input, 8, 1))
        summed = g.add(g.conv(f"{function}_branch", g.input, 6, 1, bias=True), g.input)
        # After another dense layer, it would magnify that one's rounding.
        dense = g.dense(f"{function}_dense", pooled, 4)
        slope = 0.1 if function == "leaky_relu" else 0.0
        for before in (g.input, x, summed, dense, g.concat(g.input, g.input)):
            values.append(g.activation(before, function, slope))
    spec = zoo.ModelSpec(g.finish(*values), FeatureMaps(), zoo.Preprocessing(mean=(0.0,), std=(1.0,)))
    return spec, lively_weights(spec.graph)


def wrong_ops(graph, weights, batch, actual):
    expected = reference.run(graph, weights, batch)
    gaps = dict(zip(graph.outputs, map(difference, actual, expected), strict=True))
    return {f"{name}: {graph[name].op}": gap for name, gap in gaps.items() if gap > 1e-5}


def batch_of(size):
    return np.random.default_rng(0).normal(-1, 3, (2, 6, *size)).astype(np.float32)


def test_every_op_has_a_case():
    defined = schema.subclasses(ops.Op, abstract=(ops.Window, ops.Elementwise, ops.Bare))
    ours = {name for name, cls in defined.items() if cls.__module__.startswith("zoo.graph.ops")}  # that a file can hold
    models = [every_op((8, 11), flatten=True), *(make() for make in imported_ops.MODELS)]
    assert {type(node.op).__name__ for spec, _ in models for node in spec.graph.nodes} == ours


def test_each_op_equals_numpy(backend, layout):
    spec, weights = every_op((8, 11), flatten=True)
    model = backends.load(backend).build(BuiltSpec(spec, layout), weights)
    batch = batch_of((8, 11))
    assert not wrong_ops(spec.graph, weights, batch, outputs(model, batch))


def test_each_op_equals_numpy_on_the_tuned_path_at_any_size(backend):
    spec, weights = every_op((8, 11), flatten=False)
    model = backends.load(backend).build(BuiltSpec(spec, "NCHW"), weights)
    predictor = zoo.Predictor(model)
    for batch in (batch_of((8, 11)), batch_of((13, 6))):
        assert not wrong_ops(spec.graph, weights, batch, predictor.run(batch))
    assert not wrong_ops(spec.graph, weights, batch, outputs(model, batch))


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_each_op_is_near_numpy_in_16_bits(backend, precision):
    if precision not in backends.load(backend).precisions("predict"):
        pytest.skip(f"this CPU has no {precision}")
    spec, weights = every_op((8, 11), flatten=False)
    predictor = zoo.Predictor(Loaded(spec, weights), backend=backend, data_format="NCHW", precision=precision)
    batch = batch_of((8, 11))
    # An op such as softsign passes on the rounding of an input that is far larger than its output.
    sources = tuple(spec.graph[name].inputs[0] for name in spec.graph.outputs)
    inputs = spec.graph.ending_at(name for name in sources if name != "input")
    largest = dict(zip(inputs.outputs, reference.run(inputs, weights, batch), strict=True)) | {"input": batch}
    rounding = {"bfloat16": 2.0**-8, "float16": 2.0**-11}[precision]
    for name, source, actual, expected in zip(
        spec.graph.outputs, sources, predictor.run(batch), reference.run(spec.graph, weights, batch), strict=True
    ):
        scale = max(np.abs(expected).max(), np.abs(largest[source]).max())
        assert np.abs(actual - expected).max() < 4 * rounding * scale, name


def test_each_op_equals_numpy_on_openvino_at_any_size():
    spec, weights = every_op((8, 11), flatten=False)
    predictor = zoo.Predictor(Loaded(spec, weights), engine="openvino", data_format="NCHW")
    for size in ((8, 11), (13, 6), (9, 9), (10, 7), (7, 10)):  # the last two share a model with free sizes
        assert not wrong_ops(spec.graph, weights, batch_of(size), predictor.run(batch_of(size)))


@pytest.mark.parametrize("target", ["m.onnx", "m.tflite", "paddle"])
def test_each_op_exports(target, layout, tmp_path):
    spec, weights = every_op((8, 11), target == "m.tflite" or (target, layout) == ("m.onnx", "NHWC"))
    kind = None if "." in target else target
    assert zoo.export(Loaded(spec, weights), tmp_path / target, kind, data_format=layout).difference < 1e-4


@pytest.mark.parametrize("how", [{"backend": "tf"}, {"backend": "paddle"}, {"engine": "openvino"}], ids=str)
def test_ops_that_fix_the_size_equal_numpy_on_the_tuned_path(how):
    spec, weights = every_op((8, 11), flatten=True)
    predictor = zoo.Predictor(Loaded(spec, weights), data_format="NCHW", **how)
    assert not wrong_ops(spec.graph, weights, batch_of((8, 11)), predictor.run(batch_of((8, 11))))


def test_stochastic_depth_drops_whole_examples_and_scales_the_others(backend, layout):
    g = zoo.Builder(3)
    spec = zoo.ModelSpec(g.finish(g.drop_path(g.input, 0.25)), FeatureMaps())
    model, ones = backends.load(backend).build(BuiltSpec(spec, layout), {}), np.ones((2000, 3, 3, 3), np.float32)
    if backend == "paddle":
        model.train()
    result = model(ones, training=True) if backend == "tf" else model(zoo.paddle.tensor_ops.tensor(ones))[0]
    rows = np.asarray(result).reshape(2000, -1)
    assert (rows == rows[:, :1]).all()
    assert np.unique(rows) == pytest.approx([0, 4 / 3])
    assert (rows == 0).mean() == pytest.approx(0.25, abs=0.05)


def test_padding_merges_into_convs_alone():
    g = zoo.Builder((8, 11), 6)
    first, second = (g.apply(ops.Pad((1, 2, 0, 1)), g.input) for _ in range(2))
    graph = g.finish(g.conv("a", first, 2, 3, 2), g.conv("b", second, 2, 3), g.max_pool(second, 2, 2))
    weights, batch = lively_weights(graph), batch_of((8, 11))
    merged, _ = for_inference(graph, weights)
    assert [node.name for node in merged.nodes if isinstance(node.op, ops.Pad)] == ["pad_1"]
    assert not wrong_ops(graph, weights, batch, reference.run(merged, weights, batch))


def test_same_at_stride_two_is_not_padding_one():
    row, ones = np.float64([[[[1, 2, 3, 4]]]]), {"weight": np.ones((1, 1, 1, 3))}
    for padding, expected in [("same", [6, 7]), ((0, 0, 1, 1), [3, 9])]:
        op = ops.Conv(filters=1, kernel=(1, 3), stride=(1, 2), padding=padding)
        assert reference.compute(op, [row], ones).ravel().tolist() == expected


def test_passes_for_inference_keep_the_outputs():
    spec, weights = every_op((8, 11), flatten=True)
    graph, folded = for_inference(spec.graph, weights)
    kept = [node.name for node in graph.nodes if isinstance(node.op, ops.BatchNorm | ops.Dropout | ops.Scale)]
    # Each of these reads the input, or a layer that has other readers.
    assert kept == ["batchnorm", "dropout", "scale", "norm1d"]
    batch = batch_of((8, 11))
    assert not wrong_ops(spec.graph, weights, batch, reference.run(graph, folded, batch))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.conv("a", g.conv("a", g.input, 4, 3), 4, 3), "'a' must be unique"),
        (lambda g: g.conv("a/b", g.input, 4, 3), "letters, digits"),
        (lambda g: g.conv("a", g.global_pool(g.input), 4, 1), "layer a takes a map"),
        (lambda g: g.apply(ops.Attention(2), g.apply(ops.ClassToken(ONES), g.input)), "values of 2 heads"),
        (lambda g: g.batch_norm("a", g.apply(ops.ClassToken(ONES), g.input)), "takes a vector or a map"),
        (lambda g: g.add(g.input, g.conv("a", g.input, 4, 3)), "layer add cannot join"),
        (lambda g: g.conv("a", g.input, 4, 3, groups=2), "into 2 groups"),
        (lambda g: g.conv("a", g.input, 0, 3), "filters must be at least 1"),
        (lambda g: g.avg_pool(g.input, 3, 2, 1), "pad before it"),
        (lambda g: g.activation(g.input, "rleu"), "Did you mean 'relu'"),
    ],
)
def test_a_mistake_in_a_family_is_named(mistake, message):
    with pytest.raises(zoo.ZooError, match=message):
        mistake(zoo.Builder(8))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_activation_has_a_finite_gradient_far_from_zero(function, backend):
    g = zoo.Builder(2, 1)
    spec = zoo.ModelSpec(g.finish(g.activation(g.conv("conv", g.input, 2, 1), function)), FeatureMaps(), UNSCALED)
    weights = {"conv.weight": np.float32([1, -1]).reshape(2, 1, 1, 1)}
    model = backends.load(backend).build(BuiltSpec(spec, "NHWC"), weights)
    assert np.isfinite(first_layer_gradient(model, np.float32([[[[1, 100], [1e3, 1e5]]]]))).all()

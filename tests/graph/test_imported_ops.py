from functools import cache

import numpy as np
import pytest
from attrs import evolve

import zoo
from tests.graph import imported_ops, reference
from tests.graph.imported_ops import CHANNELS, SIZE, Draft, pointwise
from tests.graph.test_ops import wrong_ops
from tests.old_packages import HAS_OLD_RUNTIME
from tests.support import assert_same_weights, outputs
from zoo.backends import lookup as backends
from zoo.base.arrays import difference, relayout
from zoo.base.tensor_ops import Loss
from zoo.graph import ops, ranks, sampling
from zoo.graph.heads import resize_heads
from zoo.graph.optimize import for_inference
from zoo.graph.spec import BuiltSpec
from zoo.graph.values import ONES, map_type
from zoo.loading.reference import Loaded
from zoo.training.recipe import from_flat
from zoo.training.trained_tensors import select_tensors

BUILDS = [
    ("tf", "NHWC"),
    pytest.param("tf", "NCHW", marks=pytest.mark.exhaustive),
    ("paddle", "NCHW"),
    ("paddle", "NHWC"),
]
ENGINES = [{"backend": "tf"}, {"backend": "paddle"}, {"engine": "openvino"}]


@pytest.fixture(scope="module", params=imported_ops.MODELS, ids=lambda make: make.__name__)
def model(request):
    return imported_ops.behind_a_conv(request.param)


def batch_of(count, size=SIZE):
    return np.random.default_rng(count).normal(-1, 3, (count, CHANNELS, *size)).astype(np.float32)


def batches_for(graph):
    return [batch_of(1), batch_of(3) if graph.fixed_size else batch_of(3, (13, 7))]


def build(backend, spec, weights, layout="NCHW", **options):
    return backends.load(backend).build(BuiltSpec(spec, layout), weights, **options)


def jumps(op):
    """Whether a rounding of its input can change its output by 1."""
    return getattr(op, "function", None) in ("floor", "round", "greater", "argmax")


@pytest.mark.parametrize(("framework", "data_format"), BUILDS)
def test_each_op_equals_numpy(model, framework, data_format):
    spec, weights = model
    built = build(framework, spec, weights, data_format)
    for batch in batches_for(spec.graph):
        assert not wrong_ops(spec.graph, weights, batch, outputs(built, batch))
    assert zoo.describe(built) == spec
    assert_same_weights(backends.load(framework).get_weights(built, spec.graph), weights)


@pytest.mark.parametrize("how", ENGINES, ids=str)
def test_each_op_equals_numpy_on_the_tuned_path(model, how, capfd):
    spec, weights = model
    predictor = zoo.Predictor(Loaded(spec, weights), data_format="NCHW", **how)
    for batch in batches_for(spec.graph):
        assert not wrong_ops(spec.graph, weights, batch, predictor.run(batch))
    assert not capfd.readouterr().out


@pytest.mark.exhaustive
@pytest.mark.parametrize("how", ENGINES, ids=str)
@pytest.mark.parametrize("make", imported_ops.MODELS)
def test_each_op_is_near_numpy_in_bfloat16(make, how):
    if "bfloat16" not in backends.load("paddle").precisions("predict"):
        pytest.skip("this CPU has no bfloat16")
    spec, weights = make()
    graph = spec.graph
    predictor = zoo.Predictor(Loaded(spec, weights), data_format="NCHW", precision="bfloat16", **how)
    for batch in batches_for(graph):
        results = zip(graph.outputs, predictor.run(batch), reference.run(graph, weights, batch), strict=True)
        for name, actual, expected in results:
            if jumps(graph[name].op):
                assert (actual == expected).mean() > 0.9, name
            else:
                assert difference(actual, expected) < 8 * 2.0**-8, name


@pytest.mark.parametrize("how", ENGINES, ids=str)
def test_an_op_that_alone_reads_a_wide_conv_equals_numpy(how):
    """An engine keeps such a map in blocks of channels, and fuses the conv with what it can."""
    add = Draft()
    on_maps = [
        *imported_ops.RESAMPLES[1:3], ops.PReLU(), ops.Shuffle(2), ops.GroupNorm(2), ops.Take(2, (3, 0)),
        ops.Take(0, (3, 0)), ops.Slice(0, 3, 19), ops.Slice(1, 1, None, 2), ops.Softmax(2), ops.Reduce("sum", (1,)),
        ops.Reduce("max", (0,)), ops.Math("erf"), ops.ConvTranspose(filters=20, kernel=(2, 2), stride=(2, 2)),
    ]  # fmt: skip
    for op in on_maps:
        add(op, add(pointwise(20), hidden=True))
    for channels_last in (False, True):
        for op in (ops.Dense(3), ops.LayerNorm(), ops.Softmax(2), ops.Transpose((0, 2, 1)), ops.MatMul()):
            x = add(ops.ToTensor(channels_last), add(pointwise(20), hidden=True), hidden=True)
            others = [add(ops.Transpose((0, 2, 1)), x, hidden=True)] if op == ops.MatMul() else []
            add(op, x, *others)
    for function in ("subtract", "divide", "maximum"):
        gate = add(ops.Activation("sigmoid"), add(ops.Reduce("mean", (0,)), hidden=True), hidden=True)
        add(ops.Binary(function), add(pointwise(20), hidden=True), gate)
    for shape in [(20, 1, 1), (1, *SIZE), (20, *SIZE)]:
        for op in (ops.Add(), ops.Multiply(), ops.Binary("subtract")):
            add(op, add(ops.Table(ONES, shape, is_map=True), hidden=True), add(pointwise(20), hidden=True))
    spec, weights = add.finish()
    predictor = zoo.Predictor(Loaded(spec, weights), data_format="NCHW", **how)
    for batch in batches_for(spec.graph):
        assert not wrong_ops(spec.graph, weights, batch, predictor.run(batch))


def test_onnx_runtime_computes_what_numpy_does(model, tmp_path, request):
    onnxruntime = pytest.importorskip("onnxruntime")
    if HAS_OLD_RUNTIME and request.node.callspec.id == "of_high_rank":
        pytest.skip("this ONNX Runtime's layer norm of four numbers is off by 2e-5")
    spec, weights = model
    zoo.export(Loaded(spec, weights), tmp_path / "m.onnx", data_format="NCHW")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for batch in batches_for(spec.graph):
        results = session.run(None, {"input": batch})
        assert not wrong_ops(spec.graph, weights, batch, results)
        for declared, result in zip(session.get_outputs(), results, strict=True):
            lengths = zip(declared.shape, result.shape, strict=True)
            assert all(stated == length for stated, length in lengths if isinstance(stated, int))


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", ["paddle", "m.tflite", "savedmodel"])
def test_each_op_exports(model, target, tmp_path):
    kind = None if "." in target else target
    assert zoo.export(Loaded(*model), tmp_path / target, kind).difference < 1e-4


@pytest.mark.exhaustive
def test_a_keras_file_holds_only_stock_layers(model, layout, tmp_path):
    import keras

    spec, weights = model
    saved = build("tf", spec, weights, layout)
    assert all(type(operation).__module__.startswith("keras.") for operation in saved.operations)
    saved.save(tmp_path / "m.keras")
    loaded = keras.models.load_model(tmp_path / "m.keras")
    assert zoo.describe(loaded) == spec
    assert not wrong_ops(spec.graph, weights, batch_of(2), outputs(loaded, batch_of(2)))
    assert_same_weights(backends.load("tf").get_weights(loaded, spec.graph), weights)


def weighted_sum(spec, layout):
    """A loss in which each number of each output counts, and its value by NumPy."""
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(1, *value.shape)) for value in spec.graph.output_types]
    in_layout = spec.graph.relayout_outputs(factors, "NCHW", layout)

    def terms(xp, results, targets):
        pairs = zip(results, in_layout, strict=True)
        return {"sum": sum(xp.sum(y * xp.tensor(np.ascontiguousarray(f), y)) for y, f in pairs)}

    def by_numpy(weights, batch):
        return sum((y * f).sum() for y, f in zip(reference.run(spec.graph, weights, batch), factors, strict=True))

    return Loss(terms, {}), by_numpy


def gradients(backend, spec, weights, layout, batch, frozen=(), precision="float64", graph_mode=False):
    loss, _ = weighted_sum(spec, layout)
    trainer = backends.load(backend).Trainer(BuiltSpec(spec, layout), weights, loss, frozen, precision, graph_mode)
    try:
        _, native = trainer.gradients(relayout(batch, "NCHW", layout), {}, 0)
        return {name: trainer.to_canonical(name, np.array(tensor)) for name, tensor in native.items()}
    finally:
        trainer.close()


@cache
def for_gradients(make):
    """In float64, and without what differs in training."""
    spec, weights = imported_ops.behind_a_conv(make)
    nodes = tuple(
        evolve(node, op=ops.Rescale((1.0,)), shares="") if isinstance(node.op, ops.Dropout | ops.BatchNorm) else node
        for node in spec.graph.nodes
    )
    spec = evolve(spec, graph=evolve(spec.graph, nodes=nodes))
    return spec, {name: weights[name].astype(np.float64) for name in spec.graph.params}


@pytest.mark.parametrize("make", imported_ops.MODELS)
@pytest.mark.parametrize(("framework", "data_format"), BUILDS)
def test_gradients_equal_finite_differences(make, framework, data_format):
    spec, weights = for_gradients(make)
    batch, step = batch_of(2), 1e-7
    found = gradients(framework, spec, weights, data_format, batch)
    assert found.keys() == {name for name, param in spec.graph.params.items() if param.trainable}
    _, loss = weighted_sum(spec, data_format)
    rng = np.random.default_rng(1)
    for names in (["first.weight"], [name for name in found if name != "first.weight"]):
        direction = {name: rng.normal(size=weights[name].shape) for name in names}
        ahead, behind = (
            loss(weights | {name: weights[name] + sign * step * direction[name] for name in names}, batch)
            for sign in (1, -1)
        )
        slope = sum((found[name] * direction[name]).sum() for name in names)
        assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-5)


def test_freezing_one_user_of_shared_weights_freezes_them(backend):
    spec, weights = for_gradients(imported_ops.with_shared_weights)
    sharer = next(node.name for node in spec.graph.nodes if node.shares == "conv")
    tensors = select_tensors(from_flat({"model": "m", "data": "d", "freeze": [sharer]}), spec.graph)
    found = gradients(backend, spec, weights, "NHWC", batch_of(1), tensors.frozen_layers)
    assert "conv.weight" not in found
    assert found.keys() == tensors.decay.keys()


def test_a_new_head_is_new_for_all_that_share_it():
    add = Draft()
    add(pointwise(), name="head")
    add(pointwise(), add(ops.MaxPool(kernel=(2, 2)), hidden=True), shares="head")
    graph = evolve(add.finish()[0].graph, heads=("head",))
    assert [value.channels for value in resize_heads(graph, {"head": 3}).output_types] == [3, 3]


@pytest.mark.exhaustive
@pytest.mark.parametrize("make", imported_ops.MODELS)
def test_a_traced_training_step_has_the_gradients_of_an_eager_one(make, backend):
    spec, weights = for_gradients(make)
    expected = gradients(backend, spec, weights, "NHWC", batch_of(2))
    actual = gradients(backend, spec, weights, "NHWC", batch_of(2), precision="float32", graph_mode=True)
    assert difference(actual["first.weight"], expected["first.weight"]) < 1e-3


@pytest.mark.exhaustive
@pytest.mark.parametrize("make", imported_ops.MODELS)
def test_each_op_trains_in_bfloat16(make):
    if "bfloat16" not in backends.load("tf").precisions("train"):
        pytest.skip("this CPU has no bfloat16")
    spec, weights = make()
    found = gradients("tf", spec, weights, "NHWC", batch_of(2), precision="bfloat16", graph_mode=True)
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in found.values())


def test_a_layer_that_reaches_the_loss_only_through_an_argmax_gets_a_zero_gradient(backend):
    add = Draft()
    add(ops.Reduce("argmax", (0,)), add(pointwise(), name="chooser", hidden=True))
    add(pointwise())
    assert not gradients(backend, *add.finish(), "NHWC", batch_of(1))["chooser.weight"].any()


def test_ties_and_halves_go_as_in_numpy(backend):
    add = Draft()
    for op in (ops.Math("round"), ops.Math("floor"), ops.Reduce("argmax", (0,)), ops.Reduce("argmax", (2,))):
        add(op)
    spec, weights = add.finish()
    batch = np.random.default_rng(0).integers(-5, 6, (2, CHANNELS, *SIZE)).astype(np.float32) / 2
    built = build(backend, spec, weights)
    assert not wrong_ops(spec.graph, weights, batch, outputs(built, batch))
    assert not wrong_ops(spec.graph, weights, batch, zoo.Predictor(built).run(batch))


@pytest.mark.parametrize("how", ENGINES, ids=str)
def test_an_argmax_counts_beyond_256_in_bfloat16(how):
    if "bfloat16" not in backends.load("paddle").precisions("predict"):
        pytest.skip("this CPU has no bfloat16")
    add = Draft()
    row = add(ops.Reshape((1, 576)), add(ops.ToTensor(), hidden=True), hidden=True)
    add(ops.Reshape((1,)), add(ops.Reduce("argmax", (1,)), row, hidden=True))
    predictor = zoo.Predictor(Loaded(*add.finish()), data_format="NCHW", precision="bfloat16", **how)
    batch = np.zeros((1, CHANNELS, *SIZE), np.float32)
    batch.flat[573] = 1
    assert np.ravel(predictor.run(batch)).tolist() == [573]


def test_a_paddle_export_keeps_a_value_for_its_second_reader(tmp_path):
    add = Draft()
    x = add(ops.Reshape((6, 96)), add(ops.ToTensor(), hidden=True), hidden=True)
    for op in (ops.Power(1.5), ops.Binary("divide"), *map(ops.Math, ("log", "erf", "sin", "cos", "floor", "round"))):
        positive = add(ops.Rescale((1.0,), (0.5,)), add(ops.Math("abs"), x, hidden=True), hidden=True)
        add(op, *[positive] * (2 if isinstance(op, ops.Binary) else 1))
        x = add(ops.Activation("sigmoid"), positive)
    assert zoo.export(Loaded(*add.finish()), tmp_path / "m", "paddle").difference < 1e-4


def with_tables():
    add = Draft()
    x = add(ops.PReLU(), add(pointwise(), name="conv", hidden=True), name="slope", hidden=True)
    tables = [
        add(ops.Table(ONES, (CHANNELS, 1, 1), is_map=True, learnt=learnt), name=name, hidden=True)
        for name, learnt in (("learnt", True), ("grid", False))
    ]
    add(ops.GlobalPool(), add(ops.Add(), x, *tables, hidden=True))
    return add.finish()


def changed_by_a_step(backend, loss_scale):
    """The tensors that one step of AdamW changes, after the user has made everything trainable."""
    spec, weights = with_tables()
    built = build(backend, spec, weights)
    if backend == "tf":
        built.trainable = True
        optimizer = zoo.tf.AdamW(0.1, weight_decay=0.5)
        built.compile(optimizer, lambda truth, y: y * loss_scale)
        built.fit(batch_of(2), np.zeros((2, CHANNELS)), verbose=0)
    else:
        for parameter in built.parameters():
            parameter.stop_gradient = False
        optimizer = zoo.paddle.AdamW(0.1, weight_decay=0.5, parameters=built)
        (built(zoo.paddle.tensor_ops.tensor(batch_of(2)))[0] * loss_scale).sum().backward()
        optimizer.step()
    after = backends.load(backend).get_weights(built, spec.graph)
    return {name for name in weights if not np.array_equal(after[name], weights[name])}


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_a_constant_never_learns_and_only_kernels_decay(backend):
    assert changed_by_a_step(backend, 1.0) == {"conv.weight", "conv.bias", "slope.weight", "learnt"}
    assert changed_by_a_step(backend, 0.0) == {"conv.weight"}


def test_a_layer_may_have_the_name_of_an_attribute_or_begin_anothers(backend):
    add = Draft()
    x = "input"
    for name in ["a.weight", "a", "a.bias", "a.training", "a._dtype", "training", "forward", "forward.eval", "weight"]:
        x = add(pointwise(), x, name=name)
    spec, weights = add.finish()
    built = build(backend, spec, weights)
    assert_same_weights(backends.load(backend).get_weights(built, zoo.describe(built).graph), weights)
    assert not wrong_ops(spec.graph, weights, batch_of(1), outputs(built, batch_of(1)))
    assert not wrong_ops(spec.graph, weights, batch_of(1), zoo.Predictor(built).run(batch_of(1)))


def test_a_paddle_layer_refuses_a_size_that_its_numbers_were_not_made_for():
    add = Draft()
    add(ops.Take(1, (1, 0, 1)))
    with pytest.raises(zoo.ZooError, match=r"takes images of size \(8, 12\), not \(9, 12\)"):
        outputs(build("paddle", *add.finish()), batch_of(1, (9, 12)))


def test_copies_of_a_shared_kernel_that_have_parted_are_noticed(tmp_path):
    import keras

    spec, weights = imported_ops.with_shared_weights()
    build("tf", spec, weights, "NHWC").save(tmp_path / "m.keras")
    loaded = keras.models.load_model(tmp_path / "m.keras")
    loaded.get_layer("conv").kernel.assign_add(np.ones((3, 3, CHANNELS, CHANNELS)))
    with pytest.raises(zoo.ZooError, match=r"share conv\.weight now hold different numbers"):
        backends.load("tf").get_weights(loaded, spec.graph)


def test_passes_for_inference_leave_shared_weights_and_the_size_alone():
    spec, weights = imported_ops.with_shared_weights()
    assert_same_weights(for_inference(spec.graph, weights)[1], weights)
    add = Draft()
    add(ops.BatchNorm(), add(ops.ConvTranspose(filters=2, kernel=(2, 2)), hidden=True))
    spec, weights = add.finish()
    conv, norm = spec.graph.nodes
    graph, folded = for_inference(evolve(spec.graph, nodes=(conv, evolve(norm, sized=True))), weights)
    assert (len(graph.nodes), graph.fixed_size) == (1, True)
    assert not wrong_ops(spec.graph, weights, batch_of(1), reference.run(graph, folded, batch_of(1)))


def test_only_a_reshape_reads_a_value_of_many_axes():
    spec, weights = imported_ops.of_high_rank()
    graph = ranks.with_few_axes(spec.graph)
    for node in graph.nodes:
        assert isinstance(node.op, ops.Reshape) or len(graph.input_type(node.name).shape) <= ranks.MOST_AXES
    assert not wrong_ops(spec.graph, weights, batch_of(2), reference.run(graph, weights, batch_of(2)))


@pytest.mark.parametrize("size", [(13, 30), (5, 7)])
@pytest.mark.parametrize(
    ("convention", "method", "options"),
    [
        ("half_pixel", "linear", {"mode": "bilinear"}),
        ("align_corners", "linear", {"mode": "bilinear", "align_corners": True}),
        ("asymmetric", "linear", {"mode": "bilinear", "align_mode": 1}),
        ("half_pixel", "cubic", {"mode": "bicubic"}),
        ("align_corners", "cubic", {"mode": "bicubic", "align_corners": True}),
        ("half_pixel", "area", {"mode": "area"}),
    ],
)
def test_resample_is_paddles_interpolate(size, convention, method, options):
    import paddle

    op = imported_ops.resize(size, convention, method=method)
    expected = paddle.nn.functional.interpolate(paddle.to_tensor(batch_of(2)), size, **options).numpy()
    assert difference(reference.compute(op, [batch_of(2)], {}), expected) < 1e-5
    assert sampling.convention(op, map_type(CHANNELS, *SIZE)) == (None if method == "area" else convention)


def test_transposed_conv_and_group_norm_are_paddles():
    import paddle
    from paddle.nn import functional

    rng = np.random.default_rng(0)
    x, kernel, scale, offset = batch_of(2).astype(float), rng.normal(size=(4, 6, 4, 3)), *rng.normal(size=(2, 6))
    tensor = paddle.to_tensor
    op = ops.ConvTranspose(filters=4, kernel=(4, 3), stride=(2, 3), crop=(1, 1, 2, 2))
    expected = functional.conv2d_transpose(tensor(x), tensor(kernel.swapaxes(0, 1)), stride=(2, 3), padding=(1, 2))
    assert difference(reference.compute(op, [x], {"weight": kernel}), expected.numpy()) < 1e-9
    expected = functional.group_norm(tensor(x), 3, 0.125, tensor(scale), tensor(offset))
    actual = reference.compute(ops.GroupNorm(3, 0.125), [x], {"weight": scale, "bias": offset})
    assert difference(actual, expected.numpy()) < 1e-9

"""Each op of a Paddle program against Paddle: as it writes them today in both dialects, and as Fluid did."""

import itertools
import json
import shutil
from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from tests.importers.paddle_programs import BATCH, Fluid, compute, noise, open_program, save, weight
from tests.support import ROOT
from zoo.base.errors import ZooError
from zoo.importers.paddle import box_ops
from zoo.importers.paddle.model import CONVERTERS


def last(x):
    return x.transpose([0, 2, 3, 1])


def in_nhwc(function, x, *arguments, **options):
    return function(last(x), *arguments, data_format="NHWC", **options)


def sweep(function, *arguments, **choices):
    """A case for each combination of the options."""
    cases = {}
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        cases[f"{function.__name__} {arguments} {options}"] = lambda x, o=options: function(x, *arguments, **o)
    return cases


def conv(x, groups=1, **options):
    return F.conv2d(x, weight(8, 4 // groups, 3, 2), weight(8), groups=groups, **options)


def conv_transpose(x, groups=1, **options):
    return F.conv2d_transpose(x, weight(4, 4 // groups, 3, 4), weight(4), groups=groups, **options)


def batch_norm(x, channels=4, **options):
    tensors = [weight(channels, seed=seed, positive=True) for seed in range(4)]
    return F.batch_norm(x, *tensors, epsilon=1e-3, **options)


def group_norm(x, **options):
    weights, biases = (paddle.nn.initializer.Assign(noise(4, seed=seed)) for seed in range(2))
    return paddle.nn.GroupNorm(2, 4, 0.1, weight_attr=weights, bias_attr=biases, **options)(x)


def assign_slices(x):
    y = x * 2
    y = paddle.static.setitem(y, (slice(None), slice(0, 0)), 9.0)
    y = paddle.static.setitem(y, (slice(None), slice(1, 3), slice(None), slice(0, 9, 2)), F.relu(x[:, :2, :, 5:]))
    return paddle.static.setitem(y, (slice(None), 0), 1.5)


def grid(x):
    rows, columns = paddle.meshgrid(paddle.arange(paddle.shape(x)[2]), paddle.arange(1, 21, 2))
    return x + paddle.stack([rows, columns, rows * columns, rows // 2 + columns % 3]).astype("float32")


def whole_arithmetic(x):
    width = paddle.shape(x)[3:]
    return x * (width * 3 - 1).astype("float32") + paddle.cumsum(paddle.ones([10]), 0) + paddle.linspace(0, 2, 10)


def truths(x):
    low, high = x < 1, x >= -1
    chosen = paddle.logical_or(paddle.logical_and(low, high), paddle.logical_not(x <= 3))
    return paddle.where(chosen, x, x * 3) + (x.floor() == 1).astype("float32") + (x.ceil() != 0).astype("float32")


PADDINGS = [0, [1, 2], [1, 0, 2, 1], "SAME", "VALID"]
POOL_PADDINGS = [0, 1, [1, 0, 0, 1], [0, 1, 1, 0], "SAME"]
SIZES = [[14, 20], [5, 4], [1, 13]]
SCALES = [2, [1.5, 0.75], [1.05, 1.35]]
UNARY = [
    F.relu, F.relu6, F.sigmoid, F.tanh, F.silu, F.swish, F.softsign, F.hardswish, F.hardsigmoid, F.mish, F.selu, F.gelu,
    F.softplus, F.log_sigmoid, paddle.exp, paddle.abs, paddle.erf, paddle.sin, paddle.cos, paddle.floor, paddle.ceil,
    paddle.round, paddle.sign, paddle.square,
]  # fmt: skip
CASES = {
    **sweep(conv, padding=PADDINGS, stride=[1, [2, 3]], dilation=[1, 2]),
    **sweep(conv, groups=[2, 4]),
    **sweep(conv_transpose, padding=PADDINGS, stride=[1, [2, 3]]),
    **sweep(conv_transpose, groups=[1, 2, 4], dilation=[1, 2], stride=[2], padding=[1], output_padding=[[1, 0]]),
    **sweep(conv_transpose, stride=[2], output_size=[[16, 22], [15, 23]]),
    **sweep(F.max_pool2d, 3, stride=[1, 2], padding=POOL_PADDINGS, ceil_mode=[False, True]),
    **sweep(F.avg_pool2d, 3, stride=[1, 2], padding=POOL_PADDINGS, ceil_mode=[False, True], exclusive=[True, False]),
    **sweep(F.avg_pool2d, 2, ceil_mode=[True], exclusive=[True, False]),
    **sweep(F.adaptive_avg_pool2d, output_size=[1, [7, 5], 3, [None, 1], 12]),
    **sweep(F.adaptive_max_pool2d, output_size=[1, [1, 5]]),
    **sweep(F.interpolate, mode=["nearest"], size=SIZES),
    **sweep(F.interpolate, mode=["nearest"], scale_factor=SCALES),
    **sweep(F.interpolate, mode=["bilinear", "bicubic"], size=SIZES, align_corners=[False, True], align_mode=[0, 1]),
    **sweep(F.interpolate, mode=["bilinear", "bicubic"], scale_factor=SCALES, align_corners=[False, True]),
    **sweep(F.interpolate, mode=["bilinear"], scale_factor=SCALES, align_mode=[1]),
    "size tensor": lambda x: F.interpolate(x[:, :, ::2, ::3], paddle.shape(x)[2:], mode="bilinear"),
    "size tensors": lambda x: F.interpolate(x, [paddle.shape(x)[3], 9], mode="nearest"),
    "scale tensor": lambda x: F.interpolate(x, scale_factor=paddle.full([2], 1.5), mode="bilinear"),
    **sweep(F.pad, [1, 2, 3, 0], mode=["constant", "reflect", "replicate", "circular"]),
    **sweep(F.pad, value=[0.0, 1.5], pad=[[2, 0, 1, 1], [0, 0, 1, 0, 0, 2, 3, 0]]),
    **sweep(F.dropout, 0.25, training=[False], mode=["upscale_in_train", "downscale_in_infer"]),
    **{function.__name__: function for function in UNARY},
    **{f.__name__: lambda x, f=f: f(x.abs() + 1) for f in (paddle.log, paddle.sqrt, paddle.rsqrt, paddle.reciprocal)},
    **sweep(F.leaky_relu, 0.1),
    **sweep(F.elu, 0.5),
    **sweep(F.celu, 2.0),
    **sweep(F.selu, 1.5, 0.7),
    **sweep(F.gelu, True),
    **sweep(F.hardsigmoid, 0.2, 0.4),
    **sweep(F.hardtanh, -0.5, 2.0),
    **sweep(F.softplus, 2.0),
    **sweep(F.thresholded_relu, 0.5),
    **sweep(paddle.stanh, 0.3, 2.0),
    **sweep(paddle.clip, min=[None, -1.0], max=[2.0]),
    **sweep(paddle.scale, 2.0, 3.0, bias_after_scale=[True, False]),
    **sweep(paddle.pow, 3),
    **sweep(F.softmax, axis=[1, -1]),
    **sweep(F.log_softmax, axis=[2]),
    **sweep(F.normalize, p=[1, 2], axis=[1, -1]),
    **sweep(F.local_response_norm, 3, 0.5),
    **sweep(F.pixel_shuffle, 2),
    **sweep(F.channel_shuffle, 2),
    **sweep(F.unfold, [2, 3], strides=[[2, 1]], paddings=[[1, 0, 2, 1]], dilations=[[1, 2]]),
    **{
        title: case
        for function in (paddle.mean, paddle.sum, paddle.max, paddle.min, paddle.logsumexp)
        for title, case in sweep(function, axis=[1, [2, -1]], keepdim=[False, True]).items()
    },
    **sweep(paddle.argmax, axis=[1, -1], keepdim=[False, True], dtype=["int32"]),
    **sweep(paddle.argmin, 2),
    **sweep(paddle.flatten, start_axis=[1], stop_axis=[2, -1]),
    **sweep(paddle.reshape, [0, 2, -1, 10]),
    **sweep(paddle.transpose, [0, 3, 1, 2]),
    **sweep(paddle.unsqueeze, axis=[1, [4, 1], [1, -1]]),
    **sweep(paddle.tile, [2, 1, 3]),
    **sweep(paddle.roll, [2, -3], [2, 3]),
    **sweep(paddle.flip, [1, 3]),
    **sweep(paddle.repeat_interleave, 2, 3),
    **sweep(paddle.slice, [1, 3], [1, -4], [100, -1]),
    **sweep(paddle.strided_slice, [2, 3], [1, 8], [7, 2], [2, -3]),
    **{
        f"{function.__name__} in NHWC": partial(in_nhwc, function, **options)
        for function, options in [
            (conv, {"padding": 1, "stride": 2}),
            (conv_transpose, {"stride": 2}),
            (batch_norm, {}),
            (group_norm, {}),
            (F.max_pool2d, {"kernel_size": [2, 3]}),
            (F.adaptive_avg_pool2d, {"output_size": [1, 2]}),
            (F.interpolate, {"size": [9, 12], "mode": "bilinear"}),
            (F.pad, {"pad": [1, 2, 3, 0], "mode": "reflect"}),
            (F.pixel_shuffle, {"upscale_factor": 2}),
            (F.channel_shuffle, {"groups": 2}),
        ]
    },
    "batch_norm": batch_norm,
    "batch_norm of vectors": lambda x: batch_norm(x.mean([1, 2]), 10, data_format="NC"),
    "layer_norm": lambda x: F.layer_norm(x, [10], weight(10), weight(10, seed=1), 1e-4),
    "layer_norm of two axes": lambda x: F.layer_norm(x, [7, 10], weight(70), None, 1e-3),
    "group_norm": group_norm,
    "instance_norm": lambda x: F.instance_norm(x, weight=weight(4), bias=weight(4, seed=1), eps=0.1),
    "prelu": lambda x: F.prelu(x, weight(4)),
    "prelu of one slope": lambda x: F.prelu(x, weight(1)),
    "prelu in NHWC": lambda x: in_nhwc(F.prelu, x, weight(4)),
    "linear": lambda x: F.linear(x.flatten(1), weight(280, 3), weight(3)),
    "conv1d": lambda x: F.conv1d(x.mean(2), weight(2, 4, 3), padding=1),
    "matmul": lambda x: paddle.matmul(x, F.relu(x), transpose_y=True) + paddle.matmul(x, weight(10, 7)),
    "matmul transposed": lambda x: paddle.matmul(x, F.relu(x), transpose_x=True),
    "bmm": lambda x: paddle.bmm(x[:, 0], x[:, 1].transpose([0, 2, 1])),
    "einsum": lambda x: paddle.einsum("bchw,wk->bkch", x, weight(10, 3)),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x[:, :, 1:], 2),
    "arithmetic": lambda x: (x - x.mean(1, keepdim=True)) * weight(4, 1, 1) / (x.abs() + 1) + weight(10),
    "extremes": lambda x: paddle.add_n([paddle.maximum(x, x * 0.1), paddle.minimum(x, weight(10)), x]),
    "power of tensors": lambda x: paddle.pow(x.abs(), paddle.full([1], 1.5)),
    "casts": lambda x: x.astype("int32").astype("float32") + (x > 0).astype("float32"),
    "concat": lambda x: paddle.concat([x, F.relu(x), x], -2),
    "split": lambda x: paddle.concat(paddle.split(x, [2, -1, 3], 3)[::-1], 3),
    "chunk": lambda x: paddle.stack(paddle.chunk(x, 2, 1)[::-1], 2),
    "unbind": lambda x: paddle.unbind(x, 1)[2] * paddle.unstack(x, 1)[1],
    "squeeze": lambda x: x[:, :1, :, 2:3].squeeze([1, 2, -1]),
    "assign": lambda x: paddle.assign(F.relu(x)),
    "resize to the same size": lambda x: F.interpolate(F.relu(x), scale_factor=1.05, mode="bilinear"),
    "index": lambda x: x[:, 1, :, -2],
    "gather": lambda x: paddle.gather(x, paddle.assign(np.array([3, 0, 0])), 1),
    "index_select": lambda x: paddle.index_select(x, paddle.assign(np.array([6, 2])), 2),
    "gather_nd": lambda x: x * paddle.gather_nd(weight(2, 3, 10), paddle.assign(np.array([[1, 2]]))),
    "expand": lambda x: x[:, :1].expand([-1, 3, -1, -1]) + x[:, :3, :1].expand_as(x[:, 1:]),
    "free batch": lambda x: paddle.concat([weight(1, 1, 70).expand([paddle.shape(x)[0], -1, -1]), x.flatten(2)], 1),
    "fills": lambda x: x * paddle.full_like(x, 2.5) + paddle.full(paddle.shape(x)[2:], 0.1) + paddle.zeros_like(x),
    "counts": lambda x: (
        x * paddle.prod(paddle.shape(x)[1:]).astype("float32") / paddle.numel(weight(3)).astype("float32")
    ),
    **{function.__name__: function for function in (assign_slices, grid, whole_arithmetic, truths)},
}
PIR_CASES = {
    **CASES,
    "extremes along axes": lambda x: paddle.amax(x, 1) - paddle.amin(x, 1),
    "linear_v2": lambda x: paddle._C_ops.linear_v2(x, weight(3, 10), weight(3), True),
    "assign into": lambda x: paddle.assign(F.relu(x), x * 2),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return open_program(save(tmp_path_factory.mktemp("ops") / "model", PIR_CASES.values()))


@pytest.fixture(scope="module")
def paddle2_program(tmp_path_factory):
    """The same cases as Paddle 2 saved them; see tests/oracle/make_paddle2_ops.py."""
    folder = tmp_path_factory.mktemp("paddle2")
    shutil.unpack_archive(ROOT / "tests/oracle/paddle2_ops.zip", folder)
    return open_program(folder)


@pytest.fixture(scope="module")
def fluid_program(tmp_path_factory):
    fluid = Fluid()
    fluid.fetch(*(case(fluid) for case in OLD_CASES.values()))
    return open_program(fluid.write(tmp_path_factory.mktemp("fluid")))


def find_mistakes(model, titles, expected):
    mistakes = {}
    for title, output, right in zip(titles, model.program.outputs, expected, strict=True):
        try:
            ours = compute(model, output)
        except ZooError as error:
            mistakes[title] = str(error)
            continue
        if ours.size != right.size or ours.squeeze().shape != right.squeeze().shape:
            mistakes[title] = f"shape {ours.shape}, not {right.shape}"
        elif not np.abs(ours.squeeze() - right.squeeze()).max() < 1e-5 * np.abs(right).max():
            mistakes[title] = f"off by {np.abs(ours.squeeze() - right.squeeze()).max()}"
    return mistakes


def run_original(model):
    return model.run_program({"x": BATCH}, model.program.outputs)


def test_each_op_equals_eager_paddle_and_so_does_the_originals_runtime(program):
    expected = [case(paddle.to_tensor(BATCH)).numpy() for case in PIR_CASES.values()]
    assert find_mistakes(program, PIR_CASES, expected) == {}
    for title, actual, right in zip(PIR_CASES, run_original(program), expected, strict=True):
        np.testing.assert_allclose(actual, right, 1e-4, 1e-4, err_msg=title)


def test_each_op_of_paddle_2_equals_paddle(paddle2_program):
    assert find_mistakes(paddle2_program, paddle2_program.program.outputs, run_original(paddle2_program)) == {}


def whole(*numbers):
    return np.array(numbers, np.int32)


def old(kind, outputs="Out", **arguments):
    """A case of one op, which reads the picture as X."""
    return {f"{kind} {arguments}": lambda f: f(kind, outputs, X="x", **arguments)}


def old_sweep(kind, fixed, **choices):
    combinations = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    return {title: case for options in combinations for title, case in old(kind, **fixed, **options).items()}


def assigned_twice(f):
    first = f("scale", X="x", scale=2.0)
    kept = f("sigmoid", X=first)
    f.add("relu", {"X": first}, {"Out": first})
    f.add("elementwise_add", {"X": first, "Y": kept}, {"Out": first}, axis=-1)
    return first


def old_batch_norm(f, kind="batch_norm", **attributes):
    mean, variance = (f.store(np.abs(noise(4, seed=seed)) + 0.5) for seed in (1, 2))
    inputs = {"X": "x", "Scale": noise(4), "Bias": noise(4, seed=3), "Mean": mean, "Variance": variance}
    outputs = {slot: f.variable(f"{mean}.{slot}") for slot in ("Y", "SavedMean", "SavedVariance")}
    f.add(kind, inputs, outputs | {"MeanOut": mean, "VarianceOut": variance}, epsilon=1e-3, **attributes)
    return outputs["Y"]


def batch_sized(f):
    filled = f(
        "fill_constant_batch_size_like",
        Input="x",
        shape=[1, 4, 1, 1],
        value=2.0,
        dtype=5,
        input_dim_idx=0,
        output_dim_idx=0,
    )
    return f("elementwise_mul", X="x", Y=filled)


def whole_numbers(f):
    f.add("scale", {"X": whole(7, -7)}, {"Out": f.variable("scaled", dtype="int32")}, scale=1.5, bias=2.5)
    f.add("elementwise_div", {"X": "scaled", "Y": whole(2, 2)}, {"Out": f.variable("halved", dtype="int32")})
    factors = f("expand", X=f("cast", X="halved", in_dtype=2, out_dtype=5), expand_times=[5])
    return f("elementwise_mul", X="x", Y=factors)


WINDOW = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
RESIZES = [
    {"out_h": 12, "out_w": 7},
    {"out_h": 3, "out_w": 3, "OutSize": whole(9, 25)},
    {"out_h": 3, "out_w": 3, "SizeTensor": [whole(5), whole(16)], "OutSize": whole(9, 25)},
]
OLD_CASES = {
    **old("hard_sigmoid", slope=0.2, offset=0.5),
    **old("hard_swish", threshold=6.0, scale=6.0, offset=3.0),
    **old("relu6", threshold=6.0),
    **old("swish", beta=1.0),
    **old("brelu", t_min=-1.0, t_max=2.0),
    **old("leaky_relu", alpha=0.1),
    **old("pow", factor=2.0),
    **old("clip", min=-9.0, max=9.0, Min=np.float32([-1]), Max=np.float32([0.5])),
    **old("scale", scale=5.0, bias=1.0, ScaleTensor=np.float32([2])),
    **old("dropout", "Out Mask", dropout_prob=0.3, is_test=True),
    **old_sweep("elementwise_sub", {"axis": 1}, Y=[noise(4), noise(4, 7), noise(4, 1, 1)]),
    **old("elementwise_div", Y=np.abs(noise(7)) + 1, axis=2),
    **old("mul", Y=noise(280, 3), x_num_col_dims=1, y_num_col_dims=1),
    **old("mul", Y=noise(7, 10, 2, 3), x_num_col_dims=2, y_num_col_dims=2),
    **old("matmul", Y=noise(3, 7), transpose_X=True, transpose_Y=True, alpha=0.5),
    **old_sweep("pool2d", WINDOW, pooling_type=["avg", "max"], global_pooling=[False, True]),
    **old("pool2d", pooling_type="avg", ksize=[8, 11], strides=[2, 2], paddings=[0, 0]),
    **old("prelu", Alpha=noise(1, 4, 7, 10), mode="element"),
    **old("prelu", Alpha=noise(1, 4, 1, 1), mode="channel"),
    **old("lrn", "Out MidOut", n=3, k=2.0, alpha=0.1, beta=0.6),
    **old("affine_channel", Scale=noise(4), Bias=noise(4, seed=1), data_layout="NCHW"),
    **old("norm", "Out Norm", axis=1, epsilon=0.5),
    **old("shuffle_channel", group=2),
    **old("flatten2", "Out XShape", axis=1),
    **old("reshape2", "Out XShape", shape=[0, 1, -1], Shape=whole(0, 14, 20)),
    **old("reduce_mean", dim=[-1, 2], keep_dim=False, reduce_all=False),
    **old("arg_max", axis=1),
    **old("expand", expand_times=[1, 2, 1, 3]),
    **old("pad", paddings=[0, 0, 1, 0, 2, 0, 0, 3], pad_value=0.5),
    **{
        title: case
        for method in ("nearest", "bilinear")
        for suffix, scale in (("", 3.0), ("_v2", [1.5, 1.5]))
        for size in [*RESIZES, {"scale": scale}]
        for title, case in old_sweep(
            f"{method}_interp{suffix}",
            {"interp_method": method, **size},
            align_corners=[False, True],
            align_mode=[0, 1],
        ).items()
    },
    "fc": lambda f: f("fc", Input="x", W=noise(70, 3), Bias=noise(3), in_num_col_dims=2, activation_type="relu"),
    "text of a value": lambda f: f(
        "elementwise_add", X="x", Y=f("fill_constant", shape=[1], dtype=5, value=0.0, str_value="2.5")
    ),
    "batch_norm": partial(old_batch_norm, is_test=True),
    "sync_batch_norm": partial(old_batch_norm, kind="sync_batch_norm", is_test=True),
    "share_data": lambda f: f("share_data", X=f("relu", X="x")),
    "frozen batch_norm in training": partial(old_batch_norm, is_test=False, use_global_stats=True),
    "assigned twice": assigned_twice,
    "batch sized": batch_sized,
    "mean of all": lambda f: f("elementwise_add", X="x", Y=f("mean", X=noise(3, 2))),
    "whole numbers": whole_numbers,
}


def test_each_op_of_fluid_equals_paddle(fluid_program):
    assert find_mistakes(fluid_program, OLD_CASES, run_original(fluid_program)) == {}


def lost_ops():
    """Ops and attributes that Paddle 3 has dropped, with what Fluid's docs say that they compute."""
    x = paddle.to_tensor(BATCH)
    cases = [
        (old("hard_swish", threshold=4.0, scale=5.0, offset=1.0), x * (x + 1).clip(0, 4) / 5),
        (old("relu6", threshold=2.0), x.clip(0, 2)),
        (old("bicubic_interp", out_h=9, out_w=8, align_corners=False), F.interpolate(x, [9, 8], mode="bicubic")),
        (old("swish", beta=1.7), x * F.sigmoid(1.7 * x)),
        (old("expand_as", target_tensor=noise(1, 8, 7, 10)), x.tile([1, 2, 1, 1])),
    ]
    for mode, now in {"constant": "constant", "reflect": "reflect", "edge": "replicate"}.items():
        cases.append((old("pad2d", paddings=[1, 2, 3, 0], pad_value=0.5, mode=mode), F.pad(x, [3, 0, 1, 2], now, 0.5)))
    cases.append(({"zeros": lambda f: f("elementwise_max", X="x", Y=f("fill_zeros_like", X="x"))}, F.relu(x)))
    return {title: (build, right.numpy()) for case, right in cases for title, build in case.items()}


def test_what_paddle_has_dropped_equals_its_formula(tmp_path):
    cases, fluid = lost_ops(), Fluid()
    model = open_program(fluid.fetch(*(build(fluid) for build, _ in cases.values())).write(tmp_path))
    assert find_mistakes(model, cases, [right for _, right in cases.values()]) == {}


def test_one_tensor_is_taken_from_a_list(tmp_path):
    """As in a program that Paddle translated from the older dialect."""
    path = save(tmp_path / "model", [lambda x: paddle.split(x + weight(10), 2, 1)[1]]) / "model.json"
    document = json.loads(path.read_text())
    [op] = [op for op in document["program"]["regions"][0]["blocks"][0]["ops"] if op["#"] == "0.split"]
    op.update({"#": "0.slice", "A": [{"N": "index", "AT": {"#": "0.a_i32", "D": 1}}], "O": op["O"][1:], "OA": []})
    path.write_text(json.dumps(document))
    model = open_program(path)
    for expected in ([BATCH[:, 2:] + noise(10)], run_original(model)):
        assert find_mistakes(model, ["slice"], expected) == {}


def test_every_converter_has_a_case(program, paddle2_program, fluid_program):
    met = {step.type for model in (program, paddle2_program, fluid_program) for step in model.program.steps}
    tested_apart = {"pad2d", "tile_as", "fill_zeros_like", "bicubic_interp_v1", "builtin.slice"}
    assert CONVERTERS.keys() - met - box_ops.CONVERTERS.keys() == tested_apart


REFUSED = {
    "fuse_activation": lambda f: f("relu", X="x", fuse_activation="gelu"),
    "the input ResidualData": lambda f: f(
        "conv2d", "Output", Input="x", Filter=noise(4, 4, 1, 1), ResidualData="x", strides=[1, 1], paddings=[0, 0]
    ),
    "statistics of each batch": partial(old_batch_norm, is_test=False),
    "use_global_stats=False": partial(old_batch_norm, is_test=True, trainable_statistics=True),
    "at random": lambda f: f("dropout", X="x", dropout_prob=0.5, is_test=False),
    "wholly in its padding": lambda f: f(
        "pool2d", X="x", pooling_type="avg", ksize=[2, 2], strides=[2, 2], paddings=[1, 1], ceil_mode=True
    ),
    "no whole size": lambda f: f("bilinear_interp", X="x", scale=1.5, align_corners=False),
    "a scale and another size": lambda f: f("nearest_interp_v2", X="x", scale=[2.0], OutSize=whole(9, 25)),
    "round in two ways": lambda f: f("nearest_interp_v2", X="x", scale=[1.0, 1.3]),
    "turns linear at 1.0": lambda f: f("softplus", X="x", threshold=1.0),
    "lacks the attribute slope": lambda f: f("hard_sigmoid", X="x", offset=0.5),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_we_do_not_understand_is_refused(words, tmp_path):
    fluid = Fluid()
    with pytest.raises(ZooError, match=words):
        open_program(fluid.fetch(REFUSED[words](fluid)).write(tmp_path)).lift()

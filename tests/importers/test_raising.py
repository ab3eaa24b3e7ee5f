"""An imported model is made of our layers, and not of the arithmetic that its exporter spelt them in."""

import math

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import zoo
from tests.graph import reference
from tests.support import assert_parity, open_file
from zoo.graph import ops
from zoo.importers.tracing import naming
from zoo.weights.foreign import Lifting

RNG = np.random.default_rng(0)
NUMBERS = {"one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "half": 0.5, "root": math.sqrt(2), "tiny": 1e-12}
NUMBERS |= {"eps": 1e-5, "tenth": 0.1}


def weights(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def lift(tmp_path, body, shape="1, 4, 6, 6", size=None, **constants):
    """The Graph of some lines of ONNX from x to y, once it has given ONNX Runtime's numbers."""
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> g (float[{shape}] x) => (y) {{ {body} }}')
    arrays = {name: np.float32(number) for name, number in NUMBERS.items()} | constants
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items())
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    lifted = open_file(path).foreign.lift(Lifting(size))
    graph = lifted.spec.graph
    batch = weights(2, *graph.input_shape) * 3
    onnxruntime.set_default_logger_severity(3)
    assert_parity(reference.run(graph, lifted.weights, batch), lifted.original.run(batch, graph.outputs))
    return graph


def kinds(graph):
    return [getattr(node.op, "function", type(node.op).__name__) for node in graph.nodes]


@pytest.mark.parametrize(
    ("function", "body"),
    [
        ("hard_swish", "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)"),
        ("hard_swish", "a = Add(three, x) b = Clip(a, zero, six) c = Div(b, six) y = Mul(c, x)"),
        ("hard_swish", "a = HardSigmoid<alpha = 0.1666667>(x) y = Mul(x, a)"),
        ("hard_sigmoid", "a = Add(x, three) b = Relu(a) c = Min(b, six) y = Div(c, six)"),
        ("silu", "a = Sigmoid(x) y = Mul(x, a)"),
        ("mish", "a = Softplus(x) b = Tanh(a) y = Mul(x, b)"),
        ("gelu", "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"),
        ("gelu", "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, half) y = Mul(d, c)"),
        ("relu6", "a = Max(x, zero) y = Min(a, six)"),
        ("leaky_relu", "a = Mul(x, tenth) y = Max(a, x)"),
    ],
)
def test_an_activation_is_known_however_it_is_spelt(tmp_path, function, body):
    assert kinds(lift(tmp_path, body)) == [function]


@pytest.mark.parametrize(
    "body", ["y = HardSigmoid(x)", "y = Max(x, tiny)", "y = Clip(x, zero, three)", "a = Tanh(x) y = Mul(x, a)"]
)
def test_a_function_that_only_resembles_an_activation_stays_general(tmp_path, body):
    assert not isinstance(lift(tmp_path, body).nodes[-1].op, ops.Activation)


def test_layout_transposes_leave_nothing(tmp_path):
    body = "a = Transpose<perm = [0, 3, 1, 2]>(x) b = Conv(a, w) c = Transpose<perm = [0, 2, 3, 1]>(b) y = Add(c, bias)"
    graph = lift(tmp_path, body, "1, 8, 10, 3", w=weights(5, 3, 3, 3), bias=weights(5))
    assert (graph.input_shape, kinds(graph), graph.nodes[0].op.bias) == ((3, 8, 10), ["Conv"], True)


def test_a_dense_layer_takes_over_the_order_of_a_flatten_with_the_channels_last(tmp_path):
    body = "a = Transpose<perm = [0, 2, 3, 1]>(x) b = Flatten(a) c = MatMul(b, w) y = Add(c, bias)"
    graph = lift(tmp_path, body, w=weights(144, 5), bias=weights(5))
    assert (kinds(graph), graph.heads) == (["Flatten", "Dense"], ("dense_1",))


def test_a_channel_shuffle_is_one_op(tmp_path):
    body = "a = Reshape(x, apart) b = Transpose<perm = [0, 2, 1, 3, 4]>(a) c = Reshape(b, whole) y = Relu(c)"
    graph = lift(tmp_path, body, "1, 6, 8, 8", apart=[1, 2, 3, 8, 8], whole=[1, 6, 8, 8])
    assert [node.op for node in graph.nodes] == [ops.Activation("relu"), ops.Shuffle(2)]


def test_a_softmax_over_the_channels_stays_on_the_map(tmp_path):
    body = "a = Transpose<perm = [0, 3, 2, 1]>(x) b = Softmax(a) y = Transpose<perm = [0, 3, 2, 1]>(b)"
    assert kinds(lift(tmp_path, body)) == ["softmax"]


def test_squeeze_and_excite_keeps_its_map_and_broadcasts_its_gate(tmp_path):
    body = """a = GlobalAveragePool(x) b = Flatten(a) c = Gemm(b, w) d = Sigmoid(c) e = Reshape(d, column)
              s = Shape(x) f = Expand(e, s) y = Mul(x, f)"""
    graph = lift(tmp_path, body, w=weights(4, 4), column=[-1, 4, 1, 1])
    assert kinds(graph) == ["GlobalPool", "Dense", "sigmoid", "Expand", "Multiply"]


def test_a_spelt_layer_norm_gets_its_scale_and_bias(tmp_path):
    body = """c = Conv(x, w) t = Transpose<perm = [0, 2, 3, 1]>(c) m = ReduceMean<axes = [-1]>(t) d = Sub(t, m)
              p = Pow(d, two) v = ReduceMean<axes = [-1]>(p) e = Add(v, eps) r = Sqrt(e) n = Div(d, r)
              s = Mul(n, gamma) y = Add(s, beta)"""
    graph = lift(tmp_path, body, w=weights(5, 4, 1, 1), gamma=weights(5), beta=weights(5))
    assert kinds(graph) == ["Conv", "LayerNorm"]


def test_pytorchs_group_norm_is_one_layer(tmp_path):
    body = """c = Conv(x, w) a = Reshape(c, grouped) n = InstanceNormalization(a, ones, zeros) s = Shape(c)
              b = Reshape(n, s) m = Mul(b, gamma) y = Add(m, beta)"""
    neutral = {"ones": np.ones(2, np.float32), "zeros": np.zeros(2, np.float32), "grouped": [0, 2, -1]}
    graph = lift(tmp_path, body, w=weights(6, 4, 1, 1), gamma=weights(6, 1, 1), beta=weights(6, 1, 1), **neutral)
    assert (kinds(graph), graph.fixed_size) == (["Conv", "GroupNorm"], False)


def test_a_conv_with_another_reader_does_not_take_the_bias(tmp_path):
    graph = lift(
        tmp_path, "c = Conv(x, w) b = Add(c, bias) y = Mul(b, c)", w=weights(5, 4, 1, 1), bias=weights(5, 1, 1)
    )
    assert not graph.nodes[0].op.bias


def test_a_kernel_that_two_convs_read_stays_one(tmp_path):
    graph = lift(tmp_path, "a = Conv(x, w) b = Relu(a) y = Conv(b, w)", w=weights(4, 4, 1, 1))
    assert list(graph.params) == ["conv_1.weight"]


def test_the_pictures_scaling_and_a_grid_of_anchors_do_not_learn(tmp_path):
    body = "a = Sub(x, mean) b = Conv(a, w) c = Add(b, positions) y = Add(c, grid)"
    grid = np.arange(36, dtype=np.float32).reshape(6, 6) + 0.5
    graph = lift(tmp_path, body, mean=weights(4, 1, 1), w=weights(2, 4, 1, 1), positions=weights(2, 6, 6), grid=grid)
    assert [name for name, param in graph.params.items() if param.trainable] == ["conv_1.weight", "positions"]


def test_only_the_layers_that_hold_the_inputs_size_fix_it(tmp_path):
    body = """c = Conv<strides = [3, 3]>(x, w) k = Shape(c) s = Shape(x) n = Slice(k, first, second)
              hw = Slice(s, second, last) to = Concat<axis = 0>(n, hw) y = Resize<mode = "linear">(c, , , to)"""
    bounds = {"first": [0], "second": [2], "last": [4]}
    graph = lift(tmp_path, body, "N, 3, H, W", size=(9, 12), w=weights(2, 3, 1, 1), **bounds)
    assert graph.input_shape == (3, 9, 12)
    assert [node.sized for node in graph.nodes] == [False, True]
    assert zoo.describe(tmp_path / "model.onnx", input_size=(10, 7)).graph.output_types[0].shape == (2, 10, 7)


@pytest.mark.parametrize(
    ("tensor", "label"),
    [
        ("layer1.0.conv1.weight", "layer1.0.conv1"),
        ("conv2d_3.w_0_deepcopy_15", "conv2d_3"),
        ("conv1_weights", "conv1"),
        ("block1/conv/kernel:0", "block1.conv"),
        ("fire2/squeeze1x1_w_0", "fire2.squeeze1x1"),
        ("pos_embed", "pos_embed"),
        *((name, "") for name in ("onnx::Conv_193", "497", "val_12", "Parameter5", "W9", "const_fold_opt__21")),
    ],
)
def test_a_layer_is_named_after_its_weights_unless_their_name_is_made_up(tensor, label):
    assert naming.label_of_tensor(tensor) == label


def test_a_blocks_name_stays_a_scope(tmp_path):
    body = '["/block/conv/Conv"] a = Conv(x, w) ["/block/Add"] b = Add(a, x) ["/act/Relu"] y = Relu(b)'
    graph = lift(tmp_path, body, w=weights(4, 4, 1, 1))
    assert [node.name for node in graph.nodes] == ["block.conv", "block.add", "act"]


def test_a_model_that_mixes_the_examples_of_a_free_batch_is_not_converted(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 13]>
        g (float[N, 3, 8, 8] x) => (y) { m = ReduceMean<axes = [0]>(x) s = Relu(x) y = Sub(s, m) }"""
    (tmp_path / "model.onnx").write_bytes(parser.parse_model(text).SerializeToString())
    with pytest.raises(zoo.ZooError, match="depends on the others in its batch"):
        zoo.convert(tmp_path / "model.onnx", tmp_path / "model.safetensors")

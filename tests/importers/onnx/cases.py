"""A case for each op and attribute value. Each runs at every opset that defines it anew.

A keyword is an attribute or an input, whichever the opset makes it. `X` is an operand that follows from the picture.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from attrs import frozen
from onnx import TensorProto, helper, numpy_helper

from tests.importers.onnx.models import normal, positive

END = 2**63 - 1
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


@frozen
class Operand:
    """`shape` leaves out the batch. `then` takes the net and the operand's name, and gives what the op reads."""

    shape: tuple[int, ...]
    then: Callable = lambda net, x: x
    since: int = 7


def X(*shape):
    return Operand(shape or (4, 5, 6))


def above_zero(*shape):
    return Operand(shape or (4, 5, 6), lambda net, x: net.Add(net.Abs(x), 0.5))


def whole(*shape, offset=0.0):
    return Operand(shape or (4, 5, 6), lambda net, x: net.Cast(net.Add(net.Mul(x, 9.0), offset), to=INT64), 13)


def truth(threshold):
    return Operand((4, 5, 6), lambda net, x: net.Greater(x, threshold))


def largest(*shape, axis, keepdims=1):
    return Operand(shape, lambda net, x: net.ArgMax(x, axis=axis, keepdims=keepdims))


def as_constant(value):
    return numpy_helper.from_array(np.asarray(value))


@frozen
class Case:
    """`batch` is "apart", or "mixed" where the op works across examples, or "one" where a constant is for one."""

    op: str
    inputs: tuple
    keywords: dict
    since: int = 7
    until: int = 99
    outputs: int = 1
    batch: str = "apart"
    then: Callable | None = None
    refusal: str = ""


CASES = []


def case(op, *inputs, since=7, until=99, outputs=1, batch="apart", then=None, refusal="", **keywords):
    CASES.append(Case(op, inputs, keywords, since, until, outputs, batch, then, refusal))


def each(**choices):
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


# On each number

PLAIN = """Relu Sigmoid Tanh Softplus Softsign HardSwish Mish Exp Abs Erf Sin Cos Floor Round Neg Sign Ceil
LeakyRelu Elu HardSigmoid ThresholdedRelu Selu Celu Gelu Swish Identity Dropout"""
for op in PLAIN.split():
    case(op, X())
for op in ("Log", "Sqrt", "Reciprocal"):
    case(op, above_zero())
for op, alpha in product(("LeakyRelu", "Elu", "ThresholdedRelu"), (0.0, -0.3, 1.7)):
    case(op, X(), alpha=alpha)
case("HardSigmoid", X(), alpha=1 / 6, beta=0.4)
case("Selu", X(), alpha=1.2, gamma=0.7)
case("Celu", X(), alpha=0.4)
case("Celu", X(), alpha=-1.0, refusal="alpha")
case("Swish", X(), alpha=1.7)
case("Gelu", X(), approximate="tanh")
case("Dropout", X(), ratio=0.3, seed=1)
case("Dropout", X(), ratio=1.0, until=11)
case("Dropout", X(), ratio=0.3, training_mode=False)
case("Dropout", X(), ratio=0.3, training_mode=True, refusal="training mode")
for bounds in ({}, {"min": -0.3}, {"max": 0.4}, {"min": 0.0, "max": 6.0}, {"min": -3.4e38, "max": 0.1}):
    case("Clip", X(), **bounds)
case("Clip", X(), min=0.5, max=-0.5, since=13)
case("IsNaN", X(), then=lambda net, y: net.ReduceSum(net.Cast(net.Not(y), to=FLOAT), [2]), since=13)
for op in ("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean", "Greater", "Less", "GreaterOrEqual", "LessOrEqual"):
    case(op, X(), X())
    case(op, X(4, 1, 1), X(), since=8)
    case(op, X(1, 5, 1), normal(4, 1, 6), since=8)
    case(op, normal(4, 1, 1), X(), since=8)
    case(op, X(), 0.25, since=8)
for op in ("Max", "Min", "Sum", "Mean"):
    case(op, X())
    case(op, X(), normal(6), X(), since=8)
case("Add", X(6), normal(3, 1, 1, 6))
case("Add", X(), normal(2, 1, 1, 1), batch="mixed")
case("Div", X(), above_zero(1, 5, 6))
case("Div", X(), positive(4, 1, 1))
case("Div", 2.0, above_zero())
case("Div", whole(), np.array(-3))
case("Div", np.array(1000), whole(offset=50.0))
case("Div", whole(offset=200.0), whole(offset=50.0))
for fmod, divisor in product((0, 1), (4, -3)):
    case("Mod", whole(), np.array(divisor), fmod=fmod)
case("Mod", X(), 0.7, fmod=1)
case("Mod", X(), -0.7, since=28)
for exponent in (2.0, 1.0, 0.0, 3.0):
    case("Pow", X(), exponent)
case("Pow", above_zero(), -0.75)
case("Pow", X(), np.array(2), since=12)
case("Pow", positive(6), X())
case("Equal", whole(), np.array(2))
case("Equal", whole(), whole())
case("Not", truth(0.0))
for op in ("And", "Or", "Xor"):
    case(op, truth(0.0), truth(0.5))
case("Where", truth(0.0), X(), X(4, 1, 1))
case("Where", truth(0.0), 1.5, normal(6))
case("Where", normal(5, 6) > 0, X(), -np.inf, then=lambda net, y: net.Exp(y))
case("Where", np.ones((5, 1), bool), X(4, 1, 6), X())
case("Where", normal(6) > 9, Operand((4, 5, 6), lambda net, x: net.Log(x)), X())
case("Identity", X(), then=lambda net, x: net.Where(net.Less(x, 0.0), net.Exp(net.Mul(x, 1000.0)), 1.0), since=9)
for to in (FLOAT, TensorProto.DOUBLE, INT64, TensorProto.INT32, TensorProto.INT8, BOOL):
    case("Cast", Operand((4, 5, 6), lambda net, x: net.Mul(net.Relu(x), -9.0)), to=to)
case("Cast", X(), to=FLOAT, saturate=1, round_mode="up")
case("Cast", X(), to=TensorProto.STRING, refusal="element type")
case("CastLike", X(), np.array(1))
case("CastLike", X(), whole())
case("CastLike", whole(), X(), saturate=1, round_mode="up")
INT8 = (normal(4, 5, 6) * 30).astype(np.int8)  # ONNX Runtime lacks the op at opset 28
case("DequantizeLinear", INT8, 0.1, until=27)
case("DequantizeLinear", INT8.view(np.uint8), 0.1, np.uint8(128), until=27)
case("DequantizeLinear", INT8, positive(5), INT8[0, :, 0], since=13, until=27)
case("DequantizeLinear", INT8, positive(4), axis=-3, block_size=0, output_dtype=FLOAT, until=27)
case("DequantizeLinear", INT8, positive(4), axis=0, until=27)
case("DequantizeLinear", INT8, positive(4, 5, 2), axis=2, block_size=3, refusal="block_size", until=27)

# Along axes

for op in ("Mean", "Max", "Min", "Sum", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
    for keywords in ({"axes": [2, 3]}, {"axes": [1], "keepdims": 0}):
        case(f"Reduce{op}", above_zero() if op == "LogSum" else X(), **keywords)
    case(f"Reduce{op}", above_zero(), batch="mixed", keepdims=0)
    case(f"Reduce{op}", above_zero(), noop_with_empty_axes=1)
for axes, shape in product(([-1], [1, 2], [3, 1], [1, 2, 3]), ((4, 5, 6), (1, 5, 1))):
    case("ReduceMean", X(*shape), axes=axes, keepdims=0, since=11)
case("ReduceMean", whole(), axes=[2])
case("ReduceProd", positive(3, 4), axes=[1], keepdims=0, noop_with_empty_axes=0)
case("ReduceProd", np.array([2, 3, 4]))
for op in ("ArgMax", "ArgMin"):
    case(op, X(), batch="mixed")
    case(op, X(), axis=1, keepdims=0)
    for last in (0, 1):
        case(op, Operand((4, 5, 6), lambda net, x: net.Floor(x)), axis=-1, select_last_index=last)
for op in ("Softmax", "LogSoftmax"):
    case(op, X())
    case(op, X(7))
    case(op, X(), axis=0, batch="mixed")
    for axis, shape in product((1, 2, 3), ((4, 5, 6), (4, 1, 1))):
        case(op, X(*shape), axis=axis)
case("LpNormalization", X())
for p in (1, 2):
    case("LpNormalization", X(), axis=1, p=p)
case("MeanVarianceNormalization", X(), axes=[2, 3], since=9)
case("MeanVarianceNormalization", X(), batch="mixed", since=9)
for left, right in [
    (X(), normal(6, 3)), (X(7), normal(7, 3)), (X(), normal(6)), (normal(5), X()), (normal(3, 5), X()),
    (X(), X(4, 6, 2)), (X(), X(1, 6, 1)), (X(), normal(4, 6, 2)), (X(5, 1), normal(1, 3)), (X(), np.eye(6, dtype="f")),
    (X(1, 1, 6), normal(1, 1, 1, 6, 2)),
]:  # fmt: skip
    case("MatMul", left, right)
case("MatMul", normal(3, 1), X(7), batch="one")
case("Gemm", X(7), normal(7, 3), normal(3))
case("Gemm", X(7), normal(3, 7), normal(1, 3), transB=1, alpha=0.5, beta=2.0)
case("Gemm", X(7), normal(7, 3), 0.5, beta=0.0)
case("Gemm", X(7), normal(7, 3), since=11)
case("Gemm", X(7), X(3), normal(3), transA=1, batch="mixed")
case("Gemm", normal(3, 7), X(7), normal(3, 1), transB=1)
for equation, *inputs in [
    ("nchw->nwc", X()), ("...ij->...ji", X()), ("nchw,dc->ndhw", X(), normal(3, 4)),
    ("bhid,bhjd->bhij", X(), X(4, 2, 6)), ("nchw,nchw->nc", X(), X()), ("...w,wv", X(), normal(6, 2)),
    ("nc,nd->ncd", X(3), X(4)), ("nchw,nchw->nchw", X(), X(4, 1, 1)),
]:  # fmt: skip
    case("Einsum", *inputs, equation=equation)
case("Einsum", X(4, 4), equation="nii->ni", refusal="diagonal")

# Moving numbers

for keywords in ({}, {"start": 1}, {"start": -3, "end": -1}, {"start": -9, "end": 9}):
    case("Shape", X(), batch="one", **keywords)
case("Size", X(), batch="one")
for shape in ([0, -1], [0, 0, 30], [0, 2, 2, 5, 6], [-1, 6, 5, 4], [-1, 6], [0, 120, 1, 1]):
    case("Reshape", X(), shape)
case("Reshape", X(), [-1, 20, 6], allowzero=1)
for keywords in ({}, {"axis": 0}, {"axis": 2}, {"axis": 4}):
    case("Flatten", X(), **keywords)
case("Flatten", X(), axis=-1, since=11)
case("Squeeze", X(4, 1, 1))
case("Squeeze", X(4, 1, 1), axes=[2])
case("Squeeze", X(1, 5, 1), axes=[-1, 1], since=11)
case("Unsqueeze", X(), axes=[0, 3])
case("Unsqueeze", X(7), axes=[-1, 2], since=11)
case("Transpose", X())
for perm in ([0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2], [2, 0, 3, 1]):
    case("Transpose", X(), perm=perm)
    case("Transpose", X(4, 4, 4), perm=perm)
case("Concat", X(), X(1, 5, 6), X(), axis=1)
case("Concat", X(), X(4, 2, 6), axis=2)
case("Concat", X(4, 1, 1), X(4, 1, 1), axis=-1, since=11)
case("Concat", X(), axis=1)
case("Concat", X(), X(), axis=0, batch="mixed")
case("Concat", normal(1, 4, 1, 6), X(), normal(1, 4, 0, 6), axis=2, batch="one")
case("Slice", X(), starts=[0, 1], ends=[END, 3])
case("Slice", X(), starts=[1, -4], ends=[-1, 99], axes=[2, 3])
case("Slice", X(), starts=[0], ends=[1], axes=[0], batch="mixed")
for axis, (start, end, step) in product(
    (1, 2, -1), [(1, END, 2), (-1, -END, -1), (99, 0, -2), (-99, -99, -1), (0, -1, 3)]
):
    case("Slice", X(), starts=[start], ends=[end], axes=[axis], steps=[step], since=11)
case("Slice", X(), starts=[3], ends=[END], axes=[2], steps=[-1], refusal="disagree")
case("Split", X(), axis=1, outputs=2, until=17)
case("Split", X(), axis=3, split=[1, 2, 3], outputs=3)
case("Split", X(), axis=-2, num_outputs=2, outputs=2)
for axis, indices in product((1, 2, -1), (2, [3, 0, 0], [[0, 1], [-1, 2]], [0, 2, 1, 3])):
    case("Gather", X(), indices, axis=axis)
case("Gather", X(), 0, batch="mixed")
case("Gather", normal(4, 3), largest(4, 5, 6, axis=1, keepdims=0))
case("Gather", X(), largest(5, axis=1), axis=2, batch="one")
case("GatherND", X(), [[0, 1], [0, -1]], batch="one")
case("GatherND", X(), [[[0, 1, 2, 3]]], batch="one", batch_dims=0)
case(
    "GatherND",
    Operand((4, 5, 6), lambda net, x: net.Reshape(x, [4, 5, 6])),
    largest(3, 2, 4, axis=3, keepdims=0),
    batch="one",
)
case("GatherND", X(), [[1]], batch_dims=1, refusal="batch_dims")
case("GatherElements", X(2, 3), [[[2, -3], [1, 1]]], axis=2, batch="one")
case("GatherElements", X(3), [[0, 0, 0], [0, -1, 0]], batch="one")
case("ScatterND", X(), [[[0, 3], [0, 1]]], X(2, 5, 6), batch="one")
case("ScatterND", X(2, 3), [[0, 1, 2], [0, 0, -3]], normal(2), batch="one", reduction="none")
case("ScatterND", X(2, 3), [[[[0, 0, 1]], [[0, 1, 2]]]], X(2, 1), batch="one")
case("ScatterND", X(2, 3), [[[[0, 0, 1]], [[0, 1, 1]]]], X(2, 1), batch="one")
case("ScatterND", X(3), [[0, 1]], normal(1), reduction="add", refusal="reduction")
case("Expand", X(4, 1, 1), [1, 4, 5, 6])
case("Expand", X(1, 5, 6), [3, 1, 1])
case("Expand", X(6), [2, 1, 1])
case("Tile", X(), [1, 2, 1, 3])
case("Tile", X(), [2, 1, 1, 1], batch="mixed")
for mode, pads in product(
    ("constant", "reflect", "edge", "wrap"), ([0, 0, 1, 2, 0, 0, 3, 0], [0, 1, 1, 0, 0, 2, 0, 0])
):
    case("Pad", X(), pads=pads, mode=mode, since=19 if mode == "wrap" else 7)
case("Pad", X(), pads=[0] * 8)
case("Pad", X(), pads=[0, 0, -1, 2, 0, 0, 1, -2])
case("Pad", X(), pads=[0, 0, -1, 2, 0, 0, 1, -2], mode="edge")
case("Pad", X(), pads=[0, 0, -1, 2, 0, 0, 1, -2], mode="reflect")
case("Pad", X(), pads=[0, 0, -7, 0, 0, 0, 4, 0], refusal="crops more")
case("Pad", X(7), pads=[0, 1, 0, 2], value=1.5)
case("Pad", X(), pads=[1, 0, 2, 1], constant_value=-2.0, axes=[-1, 1])
case("Pad", X(), pads=[1, 0, 0, 0, 0, 0, 0, 0], batch="mixed")
for keywords in ({}, {"mode": "DCR"}, {"mode": "CRD"}):
    case("DepthToSpace", X(8, 2, 5), blocksize=2, **keywords)
    case("SpaceToDepth", X(2, 4, 6), blocksize=2, **keywords)
case("DepthToSpace", X(9, 1, 1), blocksize=3)


def second(net, sequence):
    return net.SequenceAt(sequence, -2)


case("SplitToSequence", X(), axis=1, then=second)
case("SplitToSequence", X(), axis=2, keepdims=0, then=second)
case("SplitToSequence", X(), 2, axis=2, then=second)
case("SplitToSequence", X(), [1, 2, 3], axis=-1, then=second)
PAIR = Operand((4, 5, 6), lambda net, x: net.SequenceConstruct(x, net.Relu(x)))
case("SequenceConstruct", X(), X(3), then=second)
case("SequenceAt", PAIR, 1)
case("ConcatFromSequence", PAIR, axis=2)
case("ConcatFromSequence", PAIR, axis=-1, new_axis=1)
case("ConstantOfShape", [2, 3])
case("ConstantOfShape", [2, 3], value=as_constant([7]))
case("Range", 1, 9, 3)
case("Range", 0.0, 2.0, 0.5, stash_type=1)
case("Range", 1.0, -0.3, -0.25)
for keywords in each(exclusive=(0, 1), reverse=(0, 1)):
    case("CumSum", normal(3, 4), -1, **keywords)
case("Trilu", normal(3, 4))
case("Trilu", normal(2, 3, 4), -1, upper=0)
case("NonZero", normal(3, 4) > 0)


def _branch(op):
    output = helper.make_tensor_value_info(op, FLOAT, None)
    return helper.make_graph([helper.make_node(op, ["x"], [op])], op, [], [output])


for condition in (True, False):
    case("If", condition, then_branch=_branch("Relu"), else_branch=_branch("Tanh"))

# Layers

AUTO_PADS = ("SAME_UPPER", "SAME_LOWER", "VALID")
case("Conv", X(), normal(3, 4, 3, 2))
case("Conv", X(), normal(6, 2, 3, 3), normal(6), group=2, pads=[1, 0, 2, 3], kernel_shape=[3, 3], auto_pad="NOTSET")
case("Conv", X(4, 1, 1), normal(8, 1, 3, 3), group=4, pads=[1, 1, 1, 1])
case("Conv", X(4, 9), normal(3, 4, 3), normal(3), strides=[2], pads=[2, 1])
for keywords in each(strides=([1, 1], [2, 3]), dilations=([1, 1], [2, 1])):
    case("Conv", X(), normal(3, 4, 2, 3), pads=[1, 1, 0, 1], **keywords)
for auto_pad, kernel, strides in product(AUTO_PADS, ((2, 3), (1, 1)), ([1, 1], [2, 2])):
    case("Conv", X(), normal(3, 4, *kernel), auto_pad=auto_pad, strides=strides)
case("Conv", X(), normal(3, 4, 1, 1), auto_pad="SAME_UPPER", strides=[3, 3], refusal="disagree")
for maps, strides in product((3, 70), ([1, 1], [2, 1])):
    STACK = Operand((2 * maps, 5, 4), lambda net, x: net.Reshape(x, [-1, 2, 5, 4]))
    case("Conv", STACK, normal(3, 2, 3, 2), normal(3), pads=[1, 0, 2, 1], strides=strides)
case("Conv", X(2, 3, 3, 3), normal(2, 2, 1, 1, 1), refusal="one or two axes")
case("ConvTranspose", X(), normal(4, 3, 2, 3))
case("ConvTranspose", X(), normal(4, 3, 4, 4), normal(3), strides=[2, 2], pads=[1, 0, 1, 2], kernel_shape=[4, 4])
case("ConvTranspose", X(4, 7), normal(4, 3, 3), strides=[2], pads=[1, 0])
case("ConvTranspose", X(), normal(4, 3, 1, 1), normal(3), strides=[2, 3])
for keywords in each(group=(1, 2), dilations=([1, 1], [2, 1]), pads=([0] * 4, [1] * 4)):
    case("ConvTranspose", X(), normal(4, 3, 3, 3), strides=[2, 2], output_padding=[1, 0], **keywords)
for auto_pad in AUTO_PADS:
    case("ConvTranspose", X(), normal(4, 3, 3, 4), strides=[2, 2], auto_pad=auto_pad)
    case("ConvTranspose", X(), normal(4, 3, 3, 4), strides=[2, 2], auto_pad=auto_pad, output_padding=[1, 1])
    case("ConvTranspose", X(), normal(4, 3, 3, 4), strides=[2, 2], auto_pad=auto_pad, output_shape=[10, 11])
for output_shape in ([10, 12], [12, 14]):
    case("ConvTranspose", X(), normal(4, 3, 3, 3), normal(3), strides=[2, 2], output_shape=output_shape)
case("ConvTranspose", X(), normal(4, 3, 1, 1), strides=[2, 2], auto_pad="SAME_UPPER", refusal="disagree")
WINDOWS = [
    {"kernel_shape": [2, 3]},
    {"kernel_shape": [5, 6], "dilations": [1, 1]},
    *each(
        kernel_shape=([3, 3], [2, 2]), strides=([2, 2], [3, 1]), pads=([0] * 4, [1] * 4, [0, 0, 1, 1]), ceil_mode=(0, 1)
    ),
    *each(kernel_shape=([3, 2],), strides=([1, 1], [2, 2]), auto_pad=AUTO_PADS),
    *each(kernel_shape=([3, 3],), strides=([2, 2],), auto_pad=AUTO_PADS[:2], ceil_mode=(0, 1)),
]
for window in WINDOWS:
    stated = {key: value for key, value in window.items() if value != 0}
    case("MaxPool", X(), **stated)
    case("AveragePool", X(), **stated)
    case("AveragePool", X(), count_include_pad=1, **stated)
for op in ("MaxPool", "AveragePool"):
    case(op, X(4, 9), kernel_shape=[3], strides=[2], pads=[1, 1])
    case(op, X(), kernel_shape=[2, 2], strides=[2, 2], auto_pad="VALID", ceil_mode=1, refusal="disagree")
    case(op, X(), kernel_shape=[1, 1], strides=[3, 3], auto_pad="SAME_UPPER", refusal="disagree")
for window in each(strides=([1, 1], [2, 2]), pads=([0] * 4, [1] * 4), ceil_mode=(0, 1)):
    case("MaxPool", X(), kernel_shape=[2, 3], dilations=[2, 2], **window)
case("MaxPool", X(4, 9), kernel_shape=[2], dilations=[3], pads=[1, 0])
case("MaxPool", X(), kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER", refusal="disagree")
case("AveragePool", X(), kernel_shape=[2, 2], dilations=[2, 2], refusal="dilations")
case("MaxPool", X(), kernel_shape=[2, 2], storage_order=1)
case("MaxPool", X(), kernel_shape=[2, 2], outputs=2, since=8, refusal="output")
for op, shape in product(("GlobalAveragePool", "GlobalMaxPool"), ((4, 5, 6), (4, 7), (1, 1, 1), (2, 2, 3, 2))):
    case(op, X(*shape))
for shape in ((4, 5, 6), (4,), (4, 7), (4, 1, 1), (4, 2, 3, 2)):
    case("BatchNormalization", X(*shape), normal(4), normal(4, seed=1), normal(4, seed=2), positive(4))
    case("PRelu", X(*shape), normal(4, *[1] * (len(shape) - 1)))
STATISTICS = (normal(4), normal(4, seed=1), normal(4, seed=2), positive(4))
case("BatchNormalization", X(), *STATISTICS, epsilon=0.01, momentum=1.0, spatial=1)
case("BatchNormalization", X(), *STATISTICS, training_mode=0)
case("BatchNormalization", X(), *[positive(4, 5, 6) + shift for shift in range(4)], spatial=0)
case("BatchNormalization", X(), *STATISTICS, training_mode=1, outputs=3, refusal="training mode")
case("BatchNormalization", X(), *STATISTICS, outputs=5, until=13, refusal="training mode")
for slope in (normal(1), normal(6), normal(1, 4, 5, 6)):
    case("PRelu", X(), slope)
case("PRelu", X(4, 4, 4), normal(4))
case("LayerNormalization", X(), normal(6), normal(6, seed=1), stash_type=1)
case("LayerNormalization", X(7), normal(7), epsilon=0.1)
case("LayerNormalization", X(), normal(5, 6), normal(5, 6, seed=1), axis=2)
case("LayerNormalization", X(4, 1, 1), normal(4, 1, 1), axis=-3)
case("RMSNormalization", X(), normal(6))
case("RMSNormalization", X(), normal(5, 6), axis=2, epsilon=0.1, stash_type=1)
case("GroupNormalization", X(), normal(2), normal(2, seed=1), num_groups=2, until=20)
case("GroupNormalization", X(), normal(4), normal(4, seed=1), num_groups=2, epsilon=0.1, stash_type=1)
case("InstanceNormalization", X(), normal(4), normal(4, seed=1), epsilon=0.1)
case("InstanceNormalization", X(4, 7), normal(4), normal(4, seed=1))
GROUPED = Operand((4, 5, 6), lambda net, x: net.Reshape(x, [0, 2, -1]))
case("InstanceNormalization", GROUPED, normal(2), normal(2, seed=1))
case("LRN", X(), size=3)
case("LRN", X(), size=5, alpha=0.5, beta=0.6, bias=2.0)
case("LRN", X(), size=4, refusal="odd")
case("Attention", X(), X(4, 3, 6), X(4, 3, 2))
case("Attention", X(5, 6), X(3, 6), X(3, 4), q_num_heads=2, kv_num_heads=2, scale=0.3, softmax_precision=1)
case("Attention", X(), X(), X(), normal(5, 5), is_causal=0, softcap=0.0, qk_matmul_output_mode=0)
case("Attention", X(), X(), X(), np.tri(5, dtype=bool))
case("Attention", X(), X(), X(), np.tri(5, k=-1, dtype=bool), refusal="every key")
case("Attention", X(), X(), X(), is_causal=1, refusal="is_causal")
STEPS = Operand((5, 3), lambda net, x: net.Transpose(x, perm=[1, 0, 2]))
for op, gates, states in (("LSTM", 4, 3), ("GRU", 3, 2)):
    for direction, count in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
        kernels = normal(count, gates * 2, 3), normal(count, gates * 2, 2)
        case(op, STEPS, *kernels, normal(count, gates * 4), hidden_size=2, direction=direction, outputs=states)
    kernels = normal(1, gates * 2, 3), normal(1, gates * 2, 2)
    case(op, STEPS, *kernels, hidden_size=2, layout=0, activations=["Sigmoid", "Tanh", "Tanh"][:states])
    case(
        op,
        STEPS,
        *kernels,
        None,
        np.int32([5]),
        *[normal(1, 1, 2, seed=seed) for seed in range(1, states)],
        hidden_size=2,
        batch="one",
    )
    case(op, STEPS, *kernels, None, np.int32([4]), hidden_size=2, refusal="length")
    case(op, STEPS, *kernels, hidden_size=2, clip=1.0, refusal="clip")
case("GRU", STEPS, normal(1, 6, 3), normal(1, 6, 2), normal(1, 12), hidden_size=2, linear_before_reset=1)
case("LSTM", STEPS, normal(1, 8, 3), normal(1, 8, 2), hidden_size=2, input_forget=0)

# Resizing

NONE = np.zeros(0, np.float32)
MODES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric")
for mode, scales in product(("nearest", "linear"), ([1.0, 1.0, 2.0, 3.0], [1.0, 1.0, 1.5, 2.4], [1.0, 2.0, 2.0, 1.0])):
    case("Upsample", X(), scales=scales, mode=mode, until=9)
    case("Resize", X(), scales, mode=mode, until=10)
for mode in ("nearest", "linear"):
    case("Resize", X(), [1.0, 1.0, 0.6, 0.5], mode=mode, until=10)
    case("Resize", X(4, 7), NONE, [1.0, 1.0, 2.0], mode=mode, since=11)
    case("Resize", X(), NONE, [1.0, 2.0, 1.5, 1.0], mode=mode, since=11)
    case("Resize", X(4, 1, 1), sizes=[5, 6], axes=[-2, -1], mode=mode)
    case("Resize", X(), NONE, [1.0, 1.0, 1.1, 1.1], mode=mode, since=11, refusal="disagree")
for mode, transformation in product(("nearest", "linear", "cubic"), MODES):
    keywords = {"mode": mode, "coordinate_transformation_mode": transformation}
    since = 19 if transformation == "half_pixel_symmetric" else 11
    for scales in ([2.0, 2.0], [1.7, 0.6], [1.0, 0.2]):
        case("Resize", X(), NONE, [1.0, 1.0, *scales], since=since, **keywords)
    case("Resize", X(), NONE, NONE, [1, 4, 13, 4], since=since, batch="one", **keywords)
for rounding, transformation in product(("round_prefer_ceil", "floor", "ceil"), (*MODES[:4], "tf_half_pixel_for_nn")):
    keywords = {"nearest_mode": rounding, "coordinate_transformation_mode": transformation}
    for scales in ([2.0, 3.0], [1.8, 0.5]):
        case("Resize", X(), NONE, [1.0, 1.0, *scales], since=11, until=12, **keywords)
for keywords in each(mode=("linear", "cubic"), scales=([0.4, 0.5], [2.0, 2.0], [1.0, 0.7]), exclude_outside=(0, 1)):
    case("Resize", X(), axes=[2, 3], antialias=1, **keywords)
case("Resize", X(), NONE, [1.0, 1.0, 2.0, 1.5], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1)
case("Resize", X(), NONE, [1.0, 2.0, 2.0, 2.0], since=11)
case("Resize", X(), NONE, [1.0, 2.0, 1.0, 2.0], since=11)
case("Resize", X(), scales=[2.0], axes=[3], keep_aspect_ratio_policy="stretch", extrapolation_value=1.0)
case("Resize", X(), sizes=[3, 3], axes=[2, 3], keep_aspect_ratio_policy="not_larger", refusal="keep_aspect")
CROPPING = {"coordinate_transformation_mode": "tf_crop_and_resize"}
case("Resize", X(), [0.0] * 4 + [1.0] * 4, [1.0, 1.0, 2.0, 2.0], refusal="tf_crop_and_resize", **CROPPING)

# Ops that left the standard, and ONNX Runtime's own

case("ImageScaler", X(), scale=0.5, bias=[1.0, 2.0, 3.0, 4.0])
case("Affine", X(), alpha=0.5, beta=2.0)
case("Scale", X(), scale=3.0)
case("ScaledTanh", X(), alpha=0.5, beta=2.0)
case("ParametricSoftplus", X(), alpha=0.5, beta=2.0)
case("Crop", X(), border=[1, 2, 3, 0])
case("Crop", X(), border=[1, 2, 0, 0], scale=[2, 3])
case("DynamicSlice", X(), [1, -3], [3, END], [1, 3])
case("com.microsoft.Gelu", X())
case("com.microsoft.BiasGelu", X(), normal(6))
case("com.microsoft.FastGelu", X())
case("com.microsoft.FastGelu", X(), normal(6))
case("com.microsoft.QuickGelu", X())
case("com.microsoft.QuickGelu", X(), alpha=1.0)
for activation, parameters in [
    ("Relu", []), ("Tanh", []), ("Sigmoid", []), ("LeakyRelu", [0.2]),
    ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4]),
]:  # fmt: skip
    keywords = {"activation_params": parameters} if parameters else {}
    case("com.microsoft.FusedConv", X(), normal(3, 4, 3, 3), normal(3), activation=activation, **keywords)
case("com.microsoft.FusedConv", X(), normal(4, 4, 1, 1), normal(4), X(), activation="Relu")
case("com.microsoft.FusedGemm", X(7), normal(3, 7), normal(3), transB=1, activation="Relu")
case("com.microsoft.FusedGemm", X(7), normal(7, 3), normal(3), activation="LeakyRelu", activation_alpha=0.2)
case("com.microsoft.FusedMatMul", X(), X(), transB=1, alpha=0.5)
case("com.microsoft.FusedMatMul", X(), X(), transA=1)

"""Models that have each op of an imported model as an output, so that each is built once."""

from typing import get_args

import zoo
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.initializers import lively_weights
from zoo.graph.task_records import FeatureMaps
from zoo.graph.values import ONES

SIZE = (8, 12)
CHANNELS = 6


class Draft:
    """Collects nodes. Each is an output, unless it is `hidden`."""

    def __init__(self):
        self.nodes = []
        self.outputs = []

    def __call__(self, op, *inputs, name="", shares="", hidden=False):
        name = name or f"{type(op).__name__.lower()}{len(self.nodes)}"
        self.nodes.append(Node(name, op, inputs or (INPUT,), shares))
        if not hidden:
            self.outputs.append(name)
        return name

    def finish(self):
        graph = Graph((CHANNELS, *SIZE), tuple(self.nodes), tuple(self.outputs))
        spec = zoo.ModelSpec(graph, FeatureMaps(), zoo.Preprocessing(mean=(0.0,), std=(1.0,)))
        return spec, lively_weights(graph)


def pointwise(filters=CHANNELS):
    return ops.Conv(filters=filters, kernel=(1, 1), bias=True)


def at_any_size():
    add = Draft()
    conv = add(pointwise())
    positive = add(ops.Rescale((1.0,), (0.5,)), add(ops.Math("abs")))
    vector = add(ops.GlobalPool())
    for op in [
        ops.ConvTranspose(filters=4, kernel=(2, 2), stride=(2, 2), bias=True),
        ops.ConvTranspose(filters=6, kernel=(4, 3), stride=(2, 3), crop=(1, 0, 2, 1)),
        ops.ConvTranspose(filters=1, kernel=(3, 3), crop=(1, 1, 1, 1), bias=True),
        *(ops.GroupNorm(groups, 1e-2) for groups in (1, 2, 6)),
        ops.Affine(),
        ops.PReLU(),
        ops.PReLU(shared=True),
        ops.Shuffle(2),
        ops.Shuffle(3),
        *(ops.Math(function) for function in ("erf", "sin", "cos", "floor", "round")),
        ops.Power(2.0),
        ops.Power(3.0),
        ops.Clip(-1.0, 2.5),
        ops.Clip(low=0.0),
        ops.Clip(high=-0.5),
        ops.Slice(0, 1, 4),
        ops.Slice(0, 1, None, 2),
        ops.Slice(1, 1, -1),
        ops.Slice(1, 1, None, 2),
        ops.Slice(2, -5, 100, 3),
        *(ops.Reduce(function, axes) for function in ("mean", "sum", "max", "min") for axes in [(0,), (2, 1)]),
        ops.Reduce("mean", (2,)),
        ops.Reduce("argmax", (0,)),
        ops.Reduce("argmax", (1,)),
        ops.Softmax(0, log=True),
        ops.Softmax(1),
        ops.Softmax(2),
    ]:
        add(op)
    for op in (ops.PReLU(), ops.Clip(-1.0, 2.5), ops.Clip(low=0.0), ops.Math("abs"), ops.Power(2.0)):
        add(op, add(pointwise(), hidden=True))  # which an engine may fuse
    for op in (ops.Math("exp"), ops.Math("log"), ops.Math("sqrt"), ops.Power(-0.5), ops.Power(-1.0), ops.Power(1.5)):
        add(op, positive)
    for op in (ops.PReLU(), ops.Slice(0, 2), ops.Take(0, (5, 0, 0)), ops.Reduce("sum", (0,)), ops.Softmax(0, log=True)):
        add(op, vector)
    gate = add(ops.Reduce("mean", (1, 2)), positive)
    for function in get_args(ops.PairFunction):
        add(ops.Binary(function), INPUT, gate)
        add(ops.Binary(function), gate, positive)
    add(ops.Concat(1), INPUT, conv)
    add(ops.Concat(2), conv, INPUT, conv)
    add(ops.Add(), conv, add(ops.Table(ONES, (CHANNELS, 1, 1), is_map=True)))
    return add.finish()


def resize(size, mode, **options):
    """By the formulas of ONNX's `coordinate_transformation_mode`."""
    if mode == "align_corners":
        step = tuple((old - 1) / max(new - 1, 1) for old, new in zip(SIZE, size, strict=True))
    else:
        step = tuple(old / new for old, new in zip(SIZE, size, strict=True))
    start = tuple((each - 1) / 2 if mode == "half_pixel" else 0.0 for each in step)
    return ops.Resample(size=size, start=start, step=step, **options)


RESAMPLES = [
    *(resize(size, mode) for size in [(13, 30), (5, 7)] for mode in ("half_pixel", "align_corners", "asymmetric")),
    resize((13, 7), "half_pixel", method="cubic"),
    resize((13, 7), "align_corners", method="cubic", cubic_slope=-0.5, repeats_edge=False),
    resize((3, 5), "half_pixel", antialias=True, repeats_edge=False),
    resize((3, 5), "half_pixel", method="area"),
    resize((4, 4), "half_pixel", method="area"),
    ops.Resample(size=(9, 4), start=(-0.7, 2.2), step=(1.1, 0.3)),
]


def at_one_size():
    add = Draft()
    for op in [*RESAMPLES, ops.Take(0, (3, 3, 1)), ops.Take(1, (1, 0, 1, 7)), ops.Take(2, (11, 0, 4))]:
        add(op)
    first, last = add(ops.ToTensor()), add(ops.ToTensor(channels_last=True))
    for channels_last in (False, True):
        add(pointwise(), add(ops.ToMap(channels_last), first))
    rows = add(ops.Reshape((96, 6)), last)
    add(ops.Reshape((2, 3)), add(ops.GlobalPool()))
    add(ops.Reshape((576,)), first)
    for x in (rows, last):
        for op in (ops.Dense(4), ops.LayerNorm(1e-3), ops.Rescale((1.0, 2.0, 3.0, 4.0, 5.0, 6.0)), ops.Dropout(0.5)):
            add(op, x)
        add(ops.Activation("gelu"), add(ops.Dense(4), x, hidden=True))
    add(ops.MatMul(), add(ops.Transpose((1, 0)), rows), rows)
    for learnt in (True, False):
        add(ops.Concat(), add(ops.Table(ONES, (1, 6), learnt=learnt)), rows)
        add(ops.MatMul(), first, add(ops.Table(ONES, (1, 12, 3), learnt=learnt), rows, hidden=True))
        add(ops.Multiply(), add(ops.Table(ONES, (2, 8, 12), is_map=True, learnt=learnt)), add(pointwise(2)))
    add(ops.Softmax(0), add(ops.Table(ONES, (5,)), hidden=True))
    return add.finish()


def of_rank_four():
    """The most axes that reach a kernel."""
    add = Draft()
    x = add(ops.Reshape((6, 4, 4, 6)), add(ops.ToTensor(), hidden=True))
    positive = add(ops.Rescale((1.0,), (0.5,)), add(ops.Math("abs"), x))
    for op in [
        ops.Transpose((2, 0, 3, 1)),
        ops.Slice(1, 1, None, 2),
        ops.Take(2, (2, 2, 0)),
        ops.Reduce("mean", (0, 2)),
        ops.Reduce("min", (1, 3)),
        ops.Reduce("argmax", (2,)),
        ops.Softmax(1),
        ops.Softmax(3),
        ops.Softmax(2, log=True),
        ops.Dense(3),
        ops.LayerNorm(1e-3),
        ops.Power(1.5),
        ops.Clip(1.0, 2.0),
        ops.Activation("sigmoid"),
    ]:
        add(op, positive)
    even = add(ops.Reduce("sum", (1, 3)), positive)
    odd = add(ops.Reduce("sum", (0, 2)), positive)
    for op in (ops.Add(), ops.Multiply(), *map(ops.Binary, get_args(ops.PairFunction))):
        add(op, even, odd)
    add(ops.MatMul(), even, odd)
    return add.finish()


def of_high_rank():
    add = Draft()
    x = add(ops.Reshape((2, 3, 2, 4, 3, 4)), add(ops.ToTensor(), hidden=True))
    for op in [
        ops.Transpose((5, 3, 1, 4, 2, 0)),
        ops.Transpose((0, 1, 4, 5, 2, 3)),
        ops.Slice(3, 1, None, 2),
        ops.Slice(5, 1, 3),
        ops.Take(4, (2, 2, 0)),
        ops.Reduce("mean", (0, 2, 4)),
        ops.Reduce("max", (1, 5)),
        ops.Reduce("argmax", (4,)),
        ops.Softmax(2),
        ops.Softmax(5, log=True),
        ops.Dense(3),
        ops.LayerNorm(1e-3),
        ops.Rescale((1.0, 2.0, 3.0, 4.0), (0.5,)),
        ops.Activation("hard_swish"),
        ops.Clip(-1.0, 1.0),
        ops.Power(2.0),
        ops.Dropout(0.5, whole=True),
    ]:
        add(op, x)
    even = add(ops.Table(ONES, (2, 1, 2, 1, 3, 1)), x)
    odd = add(ops.Reduce("sum", (0, 2, 4)), x)
    add(ops.Add(), even, odd, x)
    add(ops.Multiply(), x, even)
    add(ops.Binary("maximum"), odd, even)
    add(ops.Binary("greater"), x, even)
    add(ops.Concat(4), x, x)
    add(ops.MatMul(), even, odd)
    add(ops.MatMul(), x, add(ops.Transpose((0, 1, 2, 3, 5, 4)), x))
    return add.finish()


def with_shared_weights():
    add = Draft()
    conv = ops.Conv(filters=CHANNELS, kernel=(3, 3), padding="same", bias=True)
    x = add(conv, name="conv", hidden=True)
    x = add(ops.BatchNorm(), x, name="norm")
    x = add(conv, x, shares="conv", hidden=True)
    x = add(ops.BatchNorm(), x, shares="norm")
    add(conv, x, shares="conv")
    add(ops.Conv(filters=CHANNELS, kernel=(3, 3), stride=(2, 2), bias=True), x, shares="conv")
    for source in (INPUT, x):
        add(ops.PReLU(), source, shares="cut.slope")
        add(ops.Add(), source, add(ops.Table(ONES, (CHANNELS, 1, 1), is_map=True), shares="cut.table", hidden=True))
    add(ops.Activation("gelu"), add(ops.Dense(4), x, name="dense", hidden=True))
    add(ops.Dense(4), add(ops.GlobalPool(), x), shares="dense")
    return add.finish()


def behind_a_conv(make):
    """The model after a conv, which leaves its map in an engine's own layout, and whose gradient passes every op."""
    spec, _ = make()
    add = Draft()
    first = add(pointwise(), add(pointwise(32), name="wide", hidden=True), name="first", hidden=True)
    for node in spec.graph.nodes:
        inputs = (first if name == INPUT else name for name in node.inputs)
        add(node.op, *inputs, name=node.name, shares=node.shares, hidden=node.name not in spec.graph.outputs)
    return add.finish()


MODELS = [at_any_size, at_one_size, of_rank_four, of_high_rank, with_shared_weights]

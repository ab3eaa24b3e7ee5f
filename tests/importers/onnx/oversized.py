"""An ONNX file past each limit, or wrong in one way, with the words of its refusal. As in tests/oversized.py."""

import numpy as np
from onnx import TensorProto, helper

from tests.importers.onnx.models import Net, normal

CASES = {}
HUGE = 2**20
MEDIUM = [4096, 4096]


def case(title, words, shape=(1, 3, 6, 8)):
    """The function adds ops after a conv. It may return a change to the finished model, given that and the folder."""

    def register(add_ops):
        def write(folder):
            net = Net(shape)
            change = add_ops(net, net.Conv("x", normal(4, 3, 1, 1)))
            model = net.model()
            (folder / "model").mkdir()
            content = change(model, folder / "model") if callable(change) else None
            (folder / "model/a.onnx").write_bytes(content or model.SerializeToString())
            return folder / "model/a.onnx"

        CASES[f"An ONNX file {title}"] = (write, words, ("convert", "{}", "{}.safetensors"))

    return register


def repeated(count, step, x):
    for _ in range(count):
        x = step(x)
    return x


def plus(make):
    return lambda net, x: net.Add(x, net.ReduceMax(make(net), keepdims=0))


case("that is cut short", "damaged")(lambda net, x: lambda model, folder: model.SerializeToString()[:-70])
case("with a cycle", "cycle")(lambda net, x: net.Relu(net.Add(x, "t2_0")))
case("that reads a tensor that nothing gives", "nothing in it gives")(lambda net, x: net.Add(x, "lost"))
case("with a kernel of the wrong shape", "where its input needs")(lambda net, x: net.Conv(x, normal(4, 5, 1, 1)))
case("with a reshape that does not fit", "cannot give shape")(lambda net, x: net.Reshape(x, [1, 7, 11]))
for op, make in {
    "ConstantOfShape": lambda net: net.ConstantOfShape([HUGE, HUGE]),
    "Expand": lambda net: net.Expand(1.0, [HUGE, HUGE]),
    "Tile": lambda net: net.Tile([[1.0]], [HUGE, HUGE]),
    "Range": lambda net: net.Range(0.0, 2.0**40, 1.0),
    "Pad": lambda net: net.Pad([[1.0]], [0, 0, HUGE, HUGE]),
    "broadcasting": lambda net: net.Add(net.ConstantOfShape([HUGE, 1]), net.ConstantOfShape([HUGE])),
    "summing an empty one": lambda net: net.ReduceSum(net.ConstantOfShape([0, HUGE, HUGE]), [0]),
}.items():
    case(f"that makes a constant of 2^40 numbers by {op}", "16,777,216 numbers")(plus(make))


@case("whose tensor declares 2^40 numbers", "but 12 numbers")
def _(net, x):
    net.initializers[0].dims[:] = [HUGE, HUGE]


@case("that makes 1,000 constants of 64 MB", "67,108,864 numbers")
def _(net, x):
    net.Add(x, repeated(1000, net.Neg, net.ConstantOfShape(MEDIUM)))


@case("that reads a constant of 64 MB 1,000 times", "268,435,456 numbers")
def _(net, x):
    constant = net.ConstantOfShape(MEDIUM)
    repeated(1000, lambda y: net.Add(y, net.ReduceMax(constant)), x)


@case("that puts a constant of 16 MB into 1,000 layers", "67,108,864 numbers", (1, 3, 2048, 2048))
def _(net, x):
    constant = net.Reshape(net.Range(0.0, 2.0**22, 1.0), [2048, 2048])
    repeated(1000, lambda y: net.Add(y, constant), x)


@case("that multiplies large constants of integers", "products")
def _(net, x):
    constant = net.Expand(1, [1500, 1500])
    net.Add(x, net.Cast(net.MatMul(constant, constant), to=TensorProto.FLOAT))


@case("whose decoding holds over 2^28 numbers", "268,435,456 numbers", (1, 3, 2**12, 2**13))
def _(net, x):
    rows = net.Sigmoid(x)
    net.NonMaxSuppression(net.Reshape(rows, [1, -1, 4]), net.Reshape(net.Slice(rows, [0], [1], [1]), [1, 1, -1]))


@case("that tiles a map 1,000 times to a million columns", "67,108,864 numbers")
def _(net, x):
    repeated(1000, lambda y: net.Slice(net.Tile(y, [1, 1, 1, HUGE // 8]), [0], [8], [3]), x)


@case("whose sequence doubles 100 times", "10,000")
def _(net, x):
    net.SequenceAt(repeated(100, lambda y: net.SequenceConstruct(y, y), x), 0)


case("with an input of 30 billion numbers", "2,147,483,648 numbers", (1, 3, 10**5, 10**5))(lambda net, x: None)
case("with an output of 2^40 numbers", "2,147,483,648 numbers")(lambda net, x: net.Pad(x, [0] * 6 + [HUGE, HUGE]))
case("with a billion channels", "16,777,216 numbers", (1, 3, 1, 1))(lambda net, x: net.Pad(x, [0, 2**30] + [0] * 6))
case("with a fixed batch of 2^40", "batch", (2**40, 3, 6, 8))(lambda net, x: None)
case("with a tensor of 5,000 axes", "32 axes")(lambda net, x: net.Unsqueeze(x, list(range(5000))))
case("that expands a map to 40 axes", "32 axes")(lambda net, x: net.Expand(x, [1] * 40))
case("with a stride of a million", "4096")(lambda net, x: net.MaxPool(x, kernel_shape=[1, 1], strides=[1, HUGE]))
case("that reverses 2^23 columns", "4,194,304 entries", (1, 3, 1, 2**23))(
    lambda net, x: net.Slice(x, [-1], [-(2**40)], [3], [-1])
)
case("of 100,000 layers", "10,000 layers")(lambda net, x: repeated(99_999, net.Relu, x))
case("of 150,000 ops", "100,000 ops")(lambda net, x: repeated(150_000, net.Identity, x))


@case("with branches nested 30 deep", "nest deeper")
def _(net, x):
    def branch(node):
        return helper.make_graph([node], "branch", [], [helper.make_empty_tensor_value_info("y")])

    last = branch(helper.make_node("Relu", [x], ["y"]))
    condition = net.name(True)

    def nest(inner):
        return branch(helper.make_node("If", [condition], ["y"], then_branch=inner, else_branch=last))

    net.If(condition, then_branch=repeated(29, nest, last), else_branch=last)


def function(name, *nodes):
    return helper.make_function("local", name, ["a"], ["b"], nodes, [])


@case("with a function that calls itself", "nest deeper")
def _(net, x):
    net.functions = [function("f", helper.make_node("f", ["a"], ["b"], domain="local"))]
    net.add("local.f", x)


@case("that calls a function of 1 MB 10,000 times", "16 MB")
def _(net, x):
    constant = helper.make_node("Constant", [], ["c"], value_floats=np.zeros(HUGE // 4).tolist())
    net.functions = [function("f", constant, helper.make_node("Relu", ["a"], ["b"]))]
    repeated(10_000, lambda y: net.add("local.f", y), x)


def stored_at(locate):
    """Sound weights lie in the folder above the model's."""

    def change(model, folder):
        kernel = model.graph.initializer[0]
        (folder.parent / "weights").write_bytes(kernel.raw_data)
        (folder / "link").symlink_to(folder.parent / "weights")
        (folder / "short").write_bytes(kernel.raw_data[:-4])
        kernel.ClearField("raw_data")
        kernel.data_location = TensorProto.EXTERNAL
        kernel.external_data.add(key="location", value=locate(folder))

    return lambda net, x: change


case("with weights in ../", "outside its folder")(stored_at(lambda folder: "../weights"))
case("with weights at an absolute path", "outside its folder")(stored_at(lambda folder: str(folder.parent / "weights")))
case("with weights behind a link", "outside its folder")(stored_at(lambda folder: "link"))
case("whose weights are missing", "missing")(stored_at(lambda folder: "lost"))
case("whose weights are cut short", "cut short")(stored_at(lambda folder: "short"))

"""A Paddle program past each limit, or wrong in one way, with the words of its refusal. As in tests/oversized.py."""

import json

import numpy as np

from tests.importers.onnx.oversized import repeated
from tests.importers.paddle_programs import SHAPE, Fluid, noise, tensor_header

CASES = {}
HUGE = 2**20
WIDE = (1, 1, 2**28)
_COMMAND = ("convert", "{}", "{}.safetensors")


def case(title, words, shape=SHAPE):
    """The function adds ops after a conv, and gives the output. It may give a change to the folder instead."""

    def register(add_ops):
        def write(folder):
            f = Fluid(shape)
            kernel = f.store(noise(1, shape[0], 1, 1), "kernel")
            x = f("conv2d", "Output", Input="x", Filter=kernel, strides=[1, 1], paddings=[0, 0])
            end = add_ops(f, x)
            f.fetch(x if callable(end) else end).write(folder / "program")
            if callable(end):
                end(folder / "program")
            return folder / "program"

        CASES[f"A Paddle program {title}"] = (write, words, _COMMAND)

    return register


def filled(f, *shape):
    return f("fill_constant", shape=list(shape), dtype=5, value=1.0)


def plus(f, x, constant):
    return f("elementwise_add", X=x, Y=f("mean", X=constant))


@case("that is cut short", "__model__ is damaged")
def _(f, x):
    return lambda folder: (folder / "__model__").write_bytes((folder / "__model__").read_bytes()[:-9])


@case("whose tensor declares 2^40 numbers", "cut short")
def _(f, x):
    next(each for each in f.block.vars if each.name == "kernel").type.dense_tensor.tensor.dims[:] = [2**40]
    return lambda folder: (folder / "__params__").write_bytes(tensor_header("float32", [2**40]) + bytes(64))


@case("with a tensor's file behind a link", "outside its folder")
def _(f, x):
    def link(folder):
        (folder / "kernel").symlink_to((folder / "__params__").rename(folder.parent / "weights"))

    return link


@case("that makes 1,000 constants of 64 MB", "67,108,864 numbers")
def _(f, x):
    return plus(f, x, repeated(1000, lambda y: f("abs", X=y), filled(f, 4096, 4096)))


@case("that multiplies two constants of 64 MB", "4,294,967,296 products")
def _(f, x):
    constant = filled(f, 4096, 4096)
    return plus(f, x, f("matmul", X=constant, Y=constant))


@case("whose decoding holds over 2^28 numbers", "268,435,456 numbers", (4, 2**12, 2**13))
def _(f, x):
    boxes = f("reshape2", X=f("sigmoid", X="x"), shape=[0, -1, 4])
    return f("multiclass_nms", BBoxes=boxes, Scores=f("reshape2", X=x, shape=[0, 1, -1]))


case("that makes a constant of 2^40 numbers", "16,777,216 numbers")(lambda f, x: plus(f, x, filled(f, HUGE, HUGE)))
case("that stores a tensor of 40 axes", "32 axes")(
    lambda f, x: f("elementwise_add", X=x, Y=np.ones([1] * 40, np.float32))
)
case("with an input of 30 billion numbers", "2,147,483,648 numbers", (3, 10**5, 10**5))(lambda f, x: x)
case("with a pool a million pixels wide", "4096", (1, 1, HUGE))(
    lambda f, x: f("pool2d", X=x, ksize=[1, HUGE], strides=[1, 1], paddings=[0, 0])
)
case("that reverses 2^23 columns", "4,194,304 entries", (1, 1, 2**23))(lambda f, x: f("flip", X=x, axis=[3]))
case("that rolls 2^28 columns", "16,777,216 numbers", WIDE)(lambda f, x: f("roll", X=x, axis=[3], shifts=[1]))
case("that unfolds 2^28 columns", "16,777,216 numbers", WIDE)(
    lambda f, x: f("unfold", "Y", X=x, kernel_sizes=[1, 1], strides=[1, 1], dilations=[1, 1], paddings=[0] * 4)
)
case("that assigns to one of 2^28 columns", "16,777,216 numbers", WIDE)(
    lambda f, x: f("set_value", Input=x, axes=[3], starts=[0], ends=[1], steps=[1], fp32_values=[1.0])
)
case("of 25,000 layers", "10,000 layers")(lambda f, x: repeated(25_000, lambda y: f("relu", X=y), x))


@case("of 150,000 ops", "100,000 ops")
def _(f, x):
    f.block.ops.extend([f.block.ops[-1]] * 150_000)
    return x


def pir_case(title, words, ops):
    def write(folder):
        program = json.dumps({"base_code": {"magic": "pir"}, "program": {"regions": [{"blocks": [{"ops": []}]}]}})
        (folder / "model.json").write_text(program.replace("[]", ops))
        return folder / "model.json"

    CASES[f"A Paddle program in JSON {title}"] = (write, words, _COMMAND)


pir_case("of 150,000 ops", "100,000 ops", json.dumps([{"#": "1.relu"}] * 150_000))
pir_case("nested 200,000 deep", "model.json is damaged", "[" * 200_000 + "]" * 200_000)

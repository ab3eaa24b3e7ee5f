"""Small Paddle programs: saved by Paddle, or written op by op as Fluid wrote them."""

import struct
from contextlib import ExitStack

import numpy as np
import paddle
from paddle.base.proto import framework_pb2 as proto

from tests.graph import reference
from zoo.loading import formats
from zoo.weights.foreign import Lifting

SHAPE = (4, 7, 10)
_TYPES = {"float32": proto.VarType.FP32, "int32": proto.VarType.INT32, "int64": proto.VarType.INT64}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


BATCH = 3 * noise(2, *SHAPE)


def weight(*shape, seed=0, positive=False):
    """A parameter, with the same numbers in eager and in static mode."""
    numbers = noise(*shape, seed=seed)
    numbers = np.abs(numbers) + 0.5 if positive else numbers
    if paddle.in_dynamic_mode():
        return paddle.to_tensor(numbers)
    return paddle.create_parameter(shape, "float32", default_initializer=paddle.nn.initializer.Assign(numbers))


def save(prefix, functions):
    """One program with an output for each function of the input. Gives its folder."""
    with ExitStack() as stack:
        stack.enter_context(paddle.base.framework._dygraph_guard(None))
        main, startup = paddle.static.Program(), paddle.static.Program()
        stack.enter_context(paddle.static.program_guard(main, startup))
        stack.enter_context(paddle.static.scope_guard(paddle.static.Scope()))
        x = paddle.static.data("x", [None, *SHAPE])
        outputs = [function(x) for function in functions]
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        paddle.static.save_inference_model(str(prefix), [x], outputs, executor, program=main)
    return prefix.parent


def tensor_header(dtype, shape):
    header = proto.VarType.TensorDesc(data_type=_TYPES[dtype], dims=shape).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(header)) + header


def tensor_bytes(array):
    return tensor_header(array.dtype.name, array.shape) + array.tobytes()


class Fluid:
    """A ProgramDesc, by Paddle's own protobuf classes. Arrays and arguments in capitals are inputs."""

    def __init__(self, shape=SHAPE):
        self.message = proto.ProgramDesc(version={"version": 1008001})
        self.block = self.message.blocks.add(idx=0, parent_idx=-1)
        self.block.vars.add(name="feed", type={"type": proto.VarType.FEED_MINIBATCH}, persistable=True)
        self.block.vars.add(name="fetch", type={"type": proto.VarType.FETCH_LIST}, persistable=True)
        self.tensors = {}
        self._columns = 0
        self.add("feed", {"X": "feed"}, {"Out": self.variable("x", (-1, *shape))}, col=0)

    def variable(self, name, shape=(), dtype="float32", persistable=False):
        tensor = {"tensor": {"data_type": _TYPES[dtype], "dims": shape}}
        kind = {"type": proto.VarType.DENSE_TENSOR, "dense_tensor": tensor}
        self.block.vars.add(name=name, type=kind, persistable=persistable)
        return name

    def store(self, array, name=None):
        name = name or f"tensor_{len(self.tensors)}"  # past ten, their order is not that of their names
        self.tensors[name] = array
        return self.variable(name, array.shape, array.dtype.name, persistable=True)

    def add(self, kind, inputs, outputs, **attributes):
        op = self.block.ops.add(type=kind)
        for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
            for slot, values in given.items():
                listed = values if isinstance(values, list) else [values]
                slots.add(parameter=slot, arguments=[x if isinstance(x, str) else self.store(x) for x in listed])
        for name, value in attributes.items():
            op.attrs.add(name=name, **_typed(value))

    def __call__(self, kind, outputs="Out", **arguments):
        """Add an op, and give the name of its first output."""
        inputs = {key: value for key, value in arguments.items() if key[0].isupper() or isinstance(value, np.ndarray)}
        names = {slot: self.variable(f"op{len(self.block.ops)}.{slot}") for slot in outputs.split()}
        self.add(kind, inputs, names, **{key: value for key, value in arguments.items() if key not in inputs})
        return next(iter(names.values()))

    def fetch(self, *names):
        for name in names:
            self.add("fetch", {"X": name}, {"Out": "fetch"}, col=self._columns)
            self._columns += 1
        return self

    def write(self, folder, program="__model__", params="__params__"):
        """Without `params`, each tensor gets a file."""
        folder.mkdir(exist_ok=True)
        (folder / program).write_bytes(self.message.SerializeToString())
        files = {name: tensor_bytes(self.tensors[name]) for name in sorted(self.tensors)}
        for name, data in ({params: b"".join(files.values())} if params else files).items():
            (folder / name).write_bytes(data)
        return folder


def _typed(value):
    if isinstance(value, list):
        is_real = any(isinstance(item, float) for item in value)
        return {"type": proto.FLOATS, "floats": value} if is_real else {"type": proto.INTS, "ints": value}
    kind, field = {bool: ("BOOLEAN", "b"), int: ("INT", "i"), float: ("FLOAT", "f"), str: ("STRING", "s")}[type(value)]
    return {"type": kind, field: value}


def open_program(path):
    return formats.read_file(path).foreign


def compute_outputs(lifted, batch):
    """By the NumPy definitions of our ops, with maps in the source's layout."""
    graph = lifted.spec.graph
    layouts = [lifted.original.sources[name][1].layout for name in graph.outputs]
    outputs = zip(reference.run(graph, lifted.weights, batch), layouts, strict=True)
    return [y.transpose(0, 2, 3, 1) if layout == "NHWC" else y for y, layout in outputs]


def compute(model, output):
    return compute_outputs(model.lift(Lifting(outputs=(output,))), BATCH)[0]

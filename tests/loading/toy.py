"""A foreign model whose original is plain NumPy, with room for a fault in either."""

import numpy as np
from attrs import define, evolve, field

from zoo.base.errors import ZooError
from zoo.graph import marks, ops
from zoo.graph.adapt import with_record
from zoo.graph.evidence import infer_task_from_graph
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.spec import UNSCALED, ModelSpec
from zoo.graph.task_records import FeatureMaps
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import AS_IT_IS, CannotRun, Lifted
from zoo.weights.formats.file_format import FileFormat

_rng = np.random.default_rng(0)
WEIGHTS = {
    "conv.weight": _rng.normal(0, 0.02, (4, 3, 1, 1)).astype(np.float32),
    "fc.weight": _rng.normal(0, 1, (3, 4)).astype(np.float32),
}
NODES = (
    Node("conv", ops.Conv(filters=4, kernel=(1, 1), bias=False), (INPUT,)),
    Node("relu", ops.Activation("relu"), ("conv",)),
    Node("pool", ops.GlobalPool(), ("relu",)),
    Node("fc", ops.Dense(3, bias=False), ("pool",)),
    Node("softmax", ops.Activation("softmax"), ("fc",)),
    Node("best", ops.Reduce("argmax", (0,)), ("fc",)),
    Node("plain", ops.ToTensor(), ("relu",), sized=True),
    Node("rows", ops.Reshape((8, 32)), ("plain",), sized=True),
)


def compute(batch, weights=WEIGHTS, change=lambda name, value: value):
    """Each layer's values, for a batch in NCHW."""
    steps = {
        "conv": lambda: np.einsum("oi,nihw->nohw", weights["conv.weight"][..., 0, 0], batch),
        "relu": lambda: np.maximum(values["conv"], 0),
        "pool": lambda: values["relu"].mean((2, 3)),
        "fc": lambda: values["pool"] @ weights["fc.weight"].T,
        "odds": lambda: np.exp(values["fc"] - values["fc"].max(1, keepdims=True)),
        "softmax": lambda: values["odds"] / values["odds"].sum(1, keepdims=True),
        "best": lambda: values["fc"].argmax(1)[:, None],
        "plain": lambda: values["relu"],
        "rows": lambda: values["plain"].reshape(len(batch), 8, -1),
    }
    values = {}
    with np.errstate(all="ignore"):
        for name, step in steps.items():
            values[name] = change(name, step().astype(np.float32))
    return values


@define
class Toy:
    """The source calls the layer `x` "src/x". `change` alters the original's value of a layer."""

    outputs: tuple = ("softmax",)
    weights: dict = WEIGHTS
    change: object = lambda name, value: value
    layers: tuple = tuple(node.name for node in NODES)
    needs_size: bool = False
    runs: bool = True
    tolerance: float = 1e-4
    liftings: list = field(factory=list)
    batches: list = field(factory=list)

    def has_value(self, name):
        return name in (f"src/{node.name}" for node in NODES)

    def lift(self, how=AS_IT_IS):
        self.liftings.append(how)
        if self.needs_size and not how.input_size:
            raise ZooError("the toy needs an input_size.")
        outputs = tuple(name.removeprefix("src/") for name in how.outputs) or self.outputs
        size = how.input_size or (8, 8)
        nodes = (*NODES[:-1], evolve(NODES[-1], op=ops.Reshape((8, size[0] * size[1] // 2))))
        graph = Graph((3, *size), nodes, outputs).ending_at(outputs)
        with_heads = evolve(graph, heads=marks.find_heads(graph))
        task = infer_task_from_graph(with_heads)
        spec = with_record(ModelSpec(with_heads if task.HAS_HEAD else graph, FeatureMaps(), UNSCALED, name="toy"), task)
        defaults = ("preprocessing",) if how.input_size else ("input_size", "preprocessing")
        weights = {name: self.weights[name] for name in graph.params}
        return Lifted(spec, weights, [], self, defaults, notes=("the toy has lost its tail.",))

    def run(self, batch, layers):
        if not self.runs:
            raise CannotRun("its runtime is not installed")
        self.batches.append(batch)
        values = compute(batch, self.weights, self.change)
        return [values[name] for name in layers]

    def as_format(self):
        def read(path):
            return Checkpoint(str(path), "toy", dict(self.weights), foreign=self)

        return FileFormat("toy", "a toy", (".toy",), sniff=lambda probe: probe.start == b"toy", read=read)

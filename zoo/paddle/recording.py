"""Calling a user's layer on one picture: eagerly for its numbers, or in static mode for its ops."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle
from attrs import evolve, frozen
from paddle import nn
from paddle.pir import Value

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason
from zoo.files.paths import scratch
from zoo.graph import ops
from zoo.graph.graph import INPUT
from zoo.importers.paddle.pir import PirDialect
from zoo.importers.tracing.constants import stored
from zoo.importers.tracing.naming import claim_name
from zoo.importers.tracing.program import Program, Step
from zoo.paddle.programs import tracing_alone
from zoo.paddle.stages import Holder
from zoo.paddle.untouched import is_loaded_program, untouched

DROPOUT = "zoo.dropout"  # the type of a step that stands for a layer which records no op in eval mode

_RANDOM_OPS = ("dropout", "uniform", "gaussian", "bernoulli", "randint", "randperm", "rrelu")
_BRANCHING_OPS = ("pd_op.if", "pd_op.while")
_DROP_PATH_CLASSES = ("DropPath", "StochasticDepth")
_DROP_PATH_RATES = ("drop_prob", "drop_path_rate", "p")
_FIRST_COLUMN = 10_000  # of our fetches, which puts them after any that a loaded program brings along
_BY_VALUES = (
    "its forward branches or loops on the values of a tensor, which a trace cannot follow. Compute both branches and "
    "choose with paddle.where, or give the sublayer that runs before the branch."
)


@frozen(eq=False)
class Recording:
    """`outputs` and `sublayers` lead from the user's names to the program's. A sublayer counts at its first call."""

    program: Program
    outputs: dict[str, str]
    sublayers: dict[str, str]


def to_array(tensor: paddle.Tensor) -> Array:
    if tensor.dtype == paddle.bfloat16:  # whose bits `numpy()` would give as uint16
        tensor = tensor.astype("float32")
    return tensor.numpy()


def run_eagerly(
    layer: nn.Layer, batch: Array, sublayers: Sequence[str] = ()
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Its outputs, and those of these sublayers."""
    inner: dict[str, Array] = {}

    def keep(name: str, output: object) -> None:
        if name in sublayers and name not in inner and isinstance(output, paddle.Tensor):
            inner[name] = to_array(output)

    with untouched(layer), paddle.no_grad():
        _watch(layer, keep)
        result = layer(paddle.to_tensor(batch, _number_type(layer)))
        return {name: to_array(tensor) for name, tensor in _name_outputs(result).items()}, inner


def _watch(layer: nn.Layer, see: Callable[[str, Any], object]) -> None:
    """Until `untouched` ends. What `see` returns, unless it is None, replaces the sublayer's output."""
    for name, sublayer in layer.named_sublayers():
        if not isinstance(sublayer, Holder):  # which is never called
            sublayer.register_forward_post_hook(lambda _layer, _inputs, output, name=name: see(name, output))


def _number_type(layer: nn.Layer) -> Any:
    return next((tensor.dtype for tensor in layer.parameters() if tensor.is_floating_point()), paddle.float32)


def _name_outputs(result: object) -> dict[str, Any]:
    taken: set[str] = set()
    named = list(_flatten(result, ()))
    if not named:
        raise ZooError("its forward returns no tensor. Return a tensor, or a tuple, list or dict of them.")
    return {claim_name(f"output_{name}" if name[:1].isdigit() else name or "output", taken): x for name, x in named}


def _flatten(result: object, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(result, paddle.Tensor | Value):
        yield "_".join(path), result
    elif isinstance(result, Mapping):
        for key, item in result.items():
            yield from _flatten(item, (*path, str(key)))
    elif isinstance(result, tuple | list):
        for key, item in zip(getattr(result, "_fields", range(len(result))), result, strict=True):
            yield from _flatten(item, (*path, str(key)))
    elif result is not None:
        raise ZooError(
            f"its forward returns a {type(result).__name__}. Return tensors, alone or in a tuple, list or dict."
        )


def record(layer: nn.Layer, shape: Sequence[int], training: bool = False) -> Recording:
    """Most layers trace as they are. Paddle's rewriting of their source is slower, and is kept for the others."""
    try:
        return _record(layer, shape, training, rewrites_source=False)
    except ZooError:
        raise
    except Exception as first_error:  # of the user's code, or of Paddle
        try:
            return _record(layer, shape, training, rewrites_source=True)
        except ZooError:
            raise
        except Exception:
            raise ZooError(
                f"its forward runs, but cannot be traced: {reason(first_error)}. It must not turn the picture's values "
                "into Python or NumPy numbers, or branch on them. Write that part with Paddle's ops."
            ) from first_error


def _record(layer: nn.Layer, shape: Sequence[int], training: bool, rewrites_source: bool) -> Recording:
    tensors = _name_tensors(layer)
    by_name = dict(layer.named_sublayers())
    marks: list[tuple[str, str, Value]] = []  # what each fetch of the program stands for: its kind and its name
    errors: list[Exception] = []

    def fetch(kind: str, name: str, value: Value) -> None:
        paddle._pir_ops.fetch(value, f"zoo.fetch_{len(marks)}", _FIRST_COLUMN + len(marks))
        marks.append((kind, name, value))

    def mark(name: str, output: object) -> Value | None:
        if not isinstance(output, Value):
            return None
        if not training and _unrecorded_dropout(by_name[name], output.ndim):
            output = paddle.assign(output)
            fetch(DROPOUT, name, output)
        fetch("sublayer", name, output)
        return output

    @paddle.jit.not_to_static
    def call(x: Value) -> None:
        try:
            result = (paddle.jit.dy2static.Call(layer) if rewrites_source else layer)(x)
            for name, value in _name_outputs(result).items():
                fetch("output", name, value)
        except Exception as error:  # which `to_static` would bury in a report
            errors.append(error)

    signature = [paddle.static.InputSpec(list(shape), _number_type(layer), INPUT)]
    with tracing_alone(), untouched(layer), _short_call_stacks():
        if training:
            layer.train()
        _watch(layer, mark)
        traced = paddle.jit.to_static(call, signature, backend=None, full_graph=True).concrete_program
    if errors:
        raise errors[0]
    if any(op.name() in _BRANCHING_OPS for op in traced.main_program.global_block().ops):
        raise ZooError(_BY_VALUES)
    dialect = PirDialect(_serialize(traced.main_program))

    fetched = list(zip(marks, dialect.outputs[-len(marks) :], strict=True))
    dropouts = {key: _unrecorded_dropout(by_name[name], x.ndim) for (kind, name, x), key in fetched if kind == DROPOUT}
    steps = [_as_dropout(step, dropouts) for step in dialect.steps]
    tensors = {tensor.name: ("", tensor) for tensor in traced.parameters[0]} | tensors
    constants = {key: _as_constant(*tensors[key]) for key in dialect.stored}
    outputs = {name: key for (kind, name, _), key in fetched if kind == "output"}
    sublayers: dict[str, str] = {}
    for (kind, name, _), key in fetched:
        if kind == "sublayer":
            sublayers.setdefault(name, key)
    return Recording(Program(steps, {INPUT: tuple(shape)}, tuple(outputs.values()), constants), outputs, sublayers)


@contextmanager
def _short_call_stacks() -> Iterator[None]:
    """Paddle stores Python's call stack with every op, which otherwise takes most of a trace's time."""
    before = vars(sys).get("tracebacklimit")
    sys.tracebacklimit = 1
    try:
        yield
    finally:
        if before is None:
            del sys.tracebacklimit
        else:
            sys.tracebacklimit = before


def _serialize(program: paddle.static.Program) -> bytes:
    with scratch() as folder:
        paddle.base.core.serialize_pir_program(program, str(folder / "model.json"))
        return (folder / "model.json").read_bytes()


def _name_tensors(layer: nn.Layer) -> dict[str, tuple[str, paddle.Tensor]]:
    """By Paddle's own name of each tensor: the first name that the user knows it by, and the tensor."""
    named: dict[str, tuple[str, paddle.Tensor]] = {}
    for prefix, sublayer in layer.named_sublayers(include_self=True):
        for attribute, tensor in (*sublayer._parameters.items(), *sublayer._buffers.items()):
            if tensor is not None:
                own_name = tensor.name if is_loaded_program(sublayer) else attribute  # which only numbers them
                named.setdefault(tensor.name, (f"{prefix}.{own_name}".lstrip("."), tensor))
    return named


def _as_constant(name: str, tensor: paddle.Tensor) -> Array:
    return stored(to_array(tensor), name, isinstance(tensor, paddle.base.framework.EagerParamBase))


def _unrecorded_dropout(layer: nn.Layer, rank: int) -> ops.Dropout | None:
    """In eval mode, Paddle records only the dropout of single numbers. Drop path is known by its usual names."""
    rates = (getattr(layer, name, None) for name in _DROP_PATH_RATES)
    if type(layer).__name__ not in _DROP_PATH_CLASSES and not isinstance(layer, nn.Dropout | nn.Dropout2D):
        return None
    rate = next((float(rate) for rate in rates if isinstance(rate, float | np.floating)), 0.0)
    if not 0 < rate < 1:
        return None
    if isinstance(layer, nn.Dropout2D):
        return ops.Dropout(rate, by_channel=True)
    if not isinstance(layer, nn.Dropout):
        return ops.Dropout(rate, whole=True) if getattr(layer, "mode", "row") == "row" else None
    axes = [] if layer.axis is None else np.atleast_1d(layer.axis).tolist()
    if axes == [0]:
        return ops.Dropout(rate, whole=True)
    return ops.Dropout(rate, by_channel=True) if rank == 4 and axes in ([0, 1], [0, 3]) else None


def _as_dropout(step: Step, dropouts: Mapping[str, ops.Dropout | None]) -> Step:
    op = dropouts.get(step.outputs[0]) if step.outputs else None
    return evolve(step, type=DROPOUT, attributes={"op": op}) if op else step


def count_random_steps(program: Program) -> int:
    """Those that draw random numbers in training. A dropout at the rate 0 records nothing."""
    return sum(step.type in (DROPOUT, *_RANDOM_OPS) for step in program.steps_for(program.outputs))

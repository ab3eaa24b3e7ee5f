"""ONNX's LSTM and GRU, as text recognisers end in them. They are unrolled, and the steps share their weights."""

from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.importers.tracing import shapes
from zoo.importers.tracing.arithmetic import activate, add, multiply, rescale
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.reductions import dense
from zoo.importers.tracing.tensor import Operand

_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_FIRST_STATE = 5  # among the inputs


@frozen
class _Recurrence:
    """The layer that reads the hidden state, with its gates one after the other."""

    kernel: Array
    bias: Array

    def __call__(self, hidden: Operand, gates: slice = slice(None)) -> Operand:
        width = self.kernel.shape[1]
        first, last, _ = gates.indices(len(self.kernel) // width)
        rows = slice(first * width, last * width)
        return dense(hidden, self.kernel[rows], self.bias[rows])


# From one step's share of the gates and the states, each (1, batch, width), to the new states. The hidden one is first.
_Cell = Callable[[Operand, _Recurrence, list[Operand]], list[Operand]]


def _gates(x: Operand, count: int) -> list[Operand]:
    return shapes.split(x, [x.shape[-1] // count] * count, -1)


def _lstm_cell(x: Operand, recur: _Recurrence, states: list[Operand]) -> list[Operand]:
    hidden, cell = states
    *gates, candidate = _gates(add(x, recur(hidden)), 4)
    enters, leaves, stays = (activate(gate, "sigmoid") for gate in gates)
    cell = add(multiply(stays, cell), multiply(enters, activate(candidate, "tanh")))
    return [multiply(leaves, activate(cell, "tanh")), cell]


def _gru_cell(resets_last: bool, x: Operand, recur: _Recurrence, states: list[Operand]) -> list[Operand]:
    [hidden] = states
    *from_input, candidate = _gates(x, 3)
    from_state = _gates(recur(hidden, slice(2)), 2)
    update, reset = (activate(add(*pair), "sigmoid") for pair in zip(from_input, from_state, strict=True))
    if resets_last:
        recalled = multiply(reset, recur(hidden, slice(2, 3)))
    else:
        recalled = recur(multiply(reset, hidden), slice(2, 3))
    candidate = activate(add(candidate, recalled), "tanh")
    return [add(multiply(rescale(update, -1.0, 1.0), candidate), multiply(update, hidden))]


def _unroll(call: Call, cell: _Cell, state_count: int, activations: list[str]) -> tuple[Operand, ...]:
    x, kernels, recurrent_kernels = call.x, call.constant(1), call.constant(2)
    steps, batch, _ = x.shape
    directions = _BACKWARDS[call.choose("direction", *_BACKWARDS)]
    width = call.choose("hidden_size", recurrent_kernels.shape[-1])
    call.choose("layout", 0)
    call.choose("activations", activations * len(directions))
    if any(length != steps for length in call.integers(4, [])):
        raise Unsupported("stops before the full length of its sequence")
    biases = call.constant(3, np.zeros((len(directions), 2 * kernels.shape[1]), np.float32))
    zeros = shapes.broadcast_to(np.zeros((), np.float32), (len(directions), batch, width))
    given = [call.optional(_FIRST_STATE + place) for place in range(state_count)]
    sequences, last_states = [], []
    for index, backwards in enumerate(directions):
        bias, recurrent_bias = np.split(biases[index], 2)
        recur = _Recurrence(recurrent_kernels[index], recurrent_bias)
        shares = shapes.split(dense(x, kernels[index], bias), [1] * steps, 0)
        states = [shapes.slice_along(zeros if state is None else state, 0, index, index + 1) for state in given]
        hidden = []
        for share in shares[::-1] if backwards else shares:
            states = cell(share, recur, states)
            hidden.append(states[0])
        sequences.append(shapes.concatenate(hidden[::-1] if backwards else hidden, 0))  # (steps, batch, width)
        last_states.append(states)
    return shapes.stack(sequences, 1), *(shapes.concatenate(both, 0) for both in zip(*last_states, strict=True))


def _lstm(call: Call) -> tuple[Operand, ...]:
    call.choose("input_forget", 0)
    if call.constant(7, np.zeros(())).any():
        raise Unsupported("has peepholes")
    return _unroll(call, _lstm_cell, 2, ["Sigmoid", "Tanh", "Tanh"])


def _gru(call: Call) -> tuple[Operand, ...]:
    return _unroll(call, partial(_gru_cell, bool(call.choose("linear_before_reset", 0, 1))), 1, ["Sigmoid", "Tanh"])


CONVERTERS: dict[str, Converter] = {"LSTM": _lstm, "GRU": _gru}

"""Keras's attention layers, and EinsumDense."""

import numpy as np

from zoo.importers.keras import activations
from zoo.importers.keras.call import Call, Converter, as_list, as_operand
from zoo.importers.tracing.arithmetic import add, dropout, multiply, rescale
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.reductions import dense, einsum, matmul, softmax, swap_last_axes
from zoo.importers.tracing.shapes import reshape, transpose
from zoo.importers.tracing.tensor import Operand

_MASKED = -1e9


def _attend(call: Call, scores: Operand, values: Operand) -> tuple[Operand, Operand]:
    """The mixed values, and the shares that mixed them."""
    if call.get("use_causal_mask", False):
        check_size(scores.shape[-2:])
        scores = add(scores, np.triu(np.full(scores.shape[-2:], _MASKED, np.float32), 1))
    shares = softmax(scores, -1)
    return matmul(dropout(shares, call.get("dropout", 0.0)), values), shares


def _project(call: Call, x: Operand, part: str, scope: str) -> Operand:
    """A kernel's axes of heads and of their width count as one."""
    call.begin(f"_{part}")
    kernel = call.variable(scope).reshape(x.shape[-1], -1)
    return dense(x, kernel.T, call.variable(scope).reshape(-1) if call.get("use_bias") else None)


def _multi_head(call: Call) -> list[Operand]:
    query, value = call.operand("query"), call.operand("value")
    key = call.argument("key", None)
    call.ignore("key_dim", "value_dim", "query_shape", "key_shape", "value_shape")  # the weights say the same
    call.choose("use_gate", False)
    call.choose("sliding_window", None)
    places = list(range(1, query.ndim - 1))
    if [axis % query.ndim for axis in as_list(call.get("attention_axes", None) or places)] != places:
        raise Unsupported("attends along only some of its axes")
    if call.get("use_causal_mask", False) and len(places) > 1:
        raise Unsupported("has a causal mask over several axes")
    heads = call.get("num_heads")

    def by_head(x: Operand, part: str) -> Operand:
        tokens = _project(call, reshape(x, (1, -1, x.shape[-1])), part, part)
        return transpose(reshape(tokens, (*tokens.shape[:2], heads, -1)), (0, 2, 1, 3))  # [1, heads, tokens, width]

    queries = by_head(query, "query")
    keys = by_head(value if key is None else as_operand(key), "key")
    values = by_head(value, "value")
    call.begin("_attention")
    mixed, shares = _attend(call, matmul(rescale(queries, queries.shape[-1] ** -0.5), swap_last_axes(keys)), values)
    mixed = reshape(transpose(mixed, (0, 2, 1, 3)), (1, mixed.shape[2], -1))
    is_named_by_attribute = any(name.startswith("output") for name in call.variables)  # as in a .keras file
    y = _project(call, mixed, "output", "output" if is_named_by_attribute else "attention_output")
    y = reshape(y, (*query.shape[:-1], *as_list(call.get("output_shape", None) or -1)))
    call.ignore("return_attention_scores")  # an output that nothing reads is dropped
    return [y, reshape(shares, (1, heads, *query.shape[1:-1], *value.shape[1:-1]))]


def _attention(call: Call) -> list[Operand]:
    query, value, *keys = call.operands()
    call.choose("score_mode", "dot")
    call.choose("causal", False)
    call.ignore("return_attention_scores")
    scores = matmul(query, swap_last_axes(keys[0] if keys else value))
    if call.get("use_scale"):
        scores = multiply(scores, call.variable())
    return list(_attend(call, scores, value))


def _einsum_dense(call: Call) -> Operand:
    call.ignore("output_shape")
    equation = call.get("equation")
    y = einsum(equation, call.operand(), call.variable())
    if call.get("bias_axes"):
        y = add(y, call.variable())  # which Keras stores with the axes to broadcast
    return activations.from_option(call, y)


LAYERS: dict[str, Converter] = {
    "MultiHeadAttention": _multi_head,
    "Attention": _attention,
    "EinsumDense": _einsum_dense,
}

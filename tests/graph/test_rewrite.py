import numpy as np

import zoo
from tests.graph import reference
from tests.support import assert_parity
from zoo.graph import ops
from zoo.graph.first_token import taking_first_token_early
from zoo.graph.graph import Node
from zoo.graph.initializers import lively_weights
from zoo.graph.rewrite import Pattern, Replacement, Rule, rewrite

# x * sigmoid(x), where the label `x` must mean one node in both places.
RAISE_SILU = Rule(
    Pattern("product", ops.Multiply, (Pattern("x", ops.Op), Pattern("gate", ops.Activation, (Pattern("x", ops.Op),)))),
    check=lambda match: match["gate"].op.function == "sigmoid",
    replace=lambda match: Replacement(
        match["product"].name, (Node(match["product"].name, ops.Activation("silu"), (match["x"].name,)),)
    ),
)


def split_bias(match):
    conv = match["conv"]
    shift = Node(f"{conv.name}_shift", ops.Rescale((1.0,), tuple(match.tensors("conv")["bias"].tolist())), (conv.name,))
    return Replacement(shift.name, (shift,), {conv.tensor("bias"): np.zeros(conv.op.filters, np.float32)})


def assert_same_outputs(graph, weights, rewritten, new_weights):
    batch = np.random.default_rng(0).standard_normal((2, *graph.input_shape))
    assert new_weights.keys() == rewritten.params.keys()
    assert_parity(reference.run(rewritten, new_weights, batch), reference.run(graph, weights, batch))


def test_a_pattern_is_raised_only_where_it_fits_and_its_parts_go_only_when_unread():
    g = zoo.Builder(4)
    a, b, c = (g.conv(name, g.input, 2, 1) for name in "abc")
    plain = g.multiply(a, g.activation(a, "sigmoid"))
    shared_gate = g.activation(b, "sigmoid")
    of_another = g.multiply(c, shared_gate)
    wrong_gate = g.multiply(c, g.activation(c, "tanh"))
    graph = g.finish(plain, g.multiply(b, shared_gate), of_another, wrong_gate)
    weights = lively_weights(graph)
    rewritten, new_weights = rewrite(graph, weights, [RAISE_SILU])
    kinds = [rewritten[name].op for name in rewritten.outputs]
    assert kinds == [ops.Activation("silu"), ops.Activation("silu"), ops.Multiply(), ops.Multiply()]
    assert set(graph.types) - set(rewritten.types) == {"sigmoid"}
    assert_same_outputs(graph, weights, rewritten, new_weights)


def test_a_new_node_may_read_the_node_that_it_stands_in_for():
    g = zoo.Builder(4)
    x = g.conv("stem", g.input, 2, 1, bias=True)
    graph = g.finish(g.conv("head", g.add(x, x), 3, 1, bias=True))
    weights = lively_weights(graph)
    before = dict(weights)
    rewritten, new_weights = rewrite(graph, weights, [Rule(Pattern("conv", ops.Conv), lambda _: True, split_bias)])
    assert [node.name for node in rewritten.nodes] == ["stem", "stem_shift", "add", "head", "head_shift"]
    assert (rewritten.outputs, rewritten.heads) == (("head_shift",), ("head",))
    assert all(weights[name] is before[name] for name in before)
    assert_same_outputs(graph, weights, rewritten, new_weights)


def test_a_transformers_last_block_finishes_only_the_class_token():
    graph = zoo.describe("vit_tiny_patch16_224", depth=2, input_size=32).graph
    early = taking_first_token_early(graph)
    kinds = {
        name: early.types[f"blocks.{name}"].kind for name in ("0.mlp.fc2", "1.attn.qkv", "1.attn.proj", "1.mlp.fc2")
    }
    assert list(kinds.values()) == ["tokens", "tokens", "vector", "vector"]
    assert early.params == graph.params

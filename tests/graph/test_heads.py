"""Finding the head of a model that does not name one, and giving it other classes."""

import numpy as np
import pytest

import zoo
from zoo.graph import ops
from zoo.graph.adapt import Variation
from zoo.graph.evidence import infer_task_from_graph
from zoo.graph.initializers import initial_weights
from zoo.graph.spec import UNSCALED, ModelSpec
from zoo.graph.task_records import Classification, Embedding
from zoo.graph.values import ONES

RELU, SOFTMAX, POOL = ops.Activation("relu"), ops.Activation("softmax"), ops.GlobalPool()
DENSE, POINTWISE = ops.Dense(4), ops.Conv(filters=4, kernel=(1, 1), bias=True)
AS_TOKENS = (ops.ToTensor(channels_last=True), ops.Reshape((16, 6)))


def trunk():
    """Its map is 6x4x4, so that four classes can be mistaken for its rows."""
    g = zoo.Builder(input_size=4)
    return g, g.apply(RELU, g.apply(ops.Conv(filters=6, kernel=(1, 1)), g.input, name="stem"))


def imported(g, output):
    graph = g.finish(output)
    return ModelSpec(graph, infer_task_from_graph(graph), UNSCALED)


def ending_in(*tail):
    g, x = trunk()
    for index, op in enumerate(tail):
        x = g.apply(op, x, name=f"n{index}")
    return imported(g, x)


def with_classes(spec, count):
    return Variation(num_classes=count).apply(spec)


@pytest.mark.parametrize(
    ("tail", "head", "shape"),
    [
        ((POINTWISE, RELU, POOL), "n0", (7,)),
        ((POINTWISE, RELU, POOL, SOFTMAX, ops.Expand()), "n0", (7, 1, 1)),
        ((POOL, DENSE, ops.Softmax(0, log=True)), "n1", (7,)),
        ((POOL, DENSE, ops.Reshape((1, 4)), ops.Reshape((4,))), "n1", (7,)),
        ((POOL, DENSE, ops.Rescale((1.0, 2.0, 3.0, 4.0)), SOFTMAX), "n1", (7,)),
        ((POOL, DENSE, ops.BatchNorm(), SOFTMAX), "n1", (7,)),
        ((POINTWISE, ops.Scale(ONES), POOL), "n0", (7,)),
        ((*AS_TOKENS, ops.Slice(0, 0, 1), ops.Reshape((6,)), DENSE), "n4", (7,)),
        ((*AS_TOKENS, DENSE, ops.Slice(0, 0, 1), ops.Reshape((4,))), "n2", (7,)),
        ((POINTWISE, ops.Upsample((2, 2), "bilinear"), SOFTMAX), "n0", (7, 8, 8)),
        ((ops.ConvTranspose(filters=4, kernel=(2, 2), stride=(2, 2)),), "n0", (7, 8, 8)),
        ((POINTWISE, ops.ToTensor(channels_last=True), ops.Reshape((4, 4, 4)), ops.ToMap(True)), "n0", (7, 4, 4)),
    ],
)
def test_a_head_takes_other_classes_whatever_follows_it(tail, head, shape):
    graph = with_classes(ending_in(*tail), 7).graph
    assert (graph.heads, graph.output_types[0].shape) == ((head,), shape)
    resized = {name for name, param in graph.params.items() if param.shape[0] == 7}
    assert set(graph.head_params) == resized


def test_two_heads_that_are_averaged_both_change():
    g, x = trunk()
    x = g.apply(POOL, x)
    total = g.apply(ops.Add(), g.apply(DENSE, x, name="head"), g.apply(DENSE, x, name="distilled"))
    spec = imported(g, g.apply(ops.Rescale((0.5,)), total))
    assert (spec.task, spec.graph.heads) == (Classification(), ("head", "distilled"))
    assert with_classes(spec, 7).num_classes == 7
    assert with_classes(spec, 0).graph.output_types[0].shape == (6,)


def test_a_residual_block_is_no_pair_of_heads():
    g, x = trunk()
    skip = g.apply(POINTWISE, x, name="skip")
    total = g.apply(ops.Add(), skip, g.apply(POINTWISE, skip, name="branch"))
    assert imported(g, g.apply(POOL, total)).task == Embedding()


@pytest.mark.parametrize(
    "tail",
    [
        (POINTWISE, ops.BatchNorm(), RELU, POOL),
        (POINTWISE, ops.Activation("relu6"), POOL),
        (ops.Conv(filters=4, kernel=(3, 3)), RELU, POOL),
        (ops.Conv(filters=256, kernel=(1, 1)), RELU, POOL),
        (POOL, DENSE, ops.BatchNorm()),
    ],
)
def test_a_trunk_keeps_its_last_layer_and_gets_a_head(tail):
    spec = ending_in(*tail)
    assert spec.task == Embedding()
    graph = with_classes(spec, 7).graph
    assert graph.params["head.weight"].shape == (7, spec.graph.output_types[0].channels)


def test_a_new_conv_head_starts_with_small_logits():
    graph = with_classes(ending_in(POINTWISE, POOL), 2).graph
    assert np.abs(initial_weights(graph, 0)["n0.weight"]).max() <= 6**-0.5


@pytest.mark.parametrize(
    ("spec", "variation", "cause"),
    [
        (ending_in(POOL, ops.Dense(5), ops.Slice(0, 1), SOFTMAX), Variation(num_classes=7), "has no head to resize"),
        (ending_in(POOL, DENSE, ops.Take(0, (3, 2, 1, 0))), Variation(num_classes=7), "n2 picks among the old classes"),
        (ending_in(POINTWISE, RELU), Variation(num_classes=7), "has no head to resize"),
        (ending_in(POINTWISE, ops.Upsample((2, 2))), Variation(num_classes=0), "no single embedding"),
        (
            ending_in(*AS_TOKENS, ops.Dense(64), ops.Reshape((1024,)), DENSE),
            Variation(features_only=True),
            "no feature",
        ),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(spec, variation, cause):
    with pytest.raises(zoo.ZooError, match=cause):
        variation.apply(spec)

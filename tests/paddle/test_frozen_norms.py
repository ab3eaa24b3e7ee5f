"""Freezing a layer leaves the gradients of the layers before it as they were."""

import numpy as np
import pytest

import zoo
from tests.support import assert_parity, noise
from zoo.backends import lookup as backends
from zoo.base.tensor_ops import Loss
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import BuiltSpec


@pytest.mark.parametrize("graph_mode", [False, True])
def test_frozen_norms_pass_on_the_right_gradient(graph_mode):
    g = zoo.Builder(4)
    x = g.layer_norm("map_norm", g.conv("conv", g.input, 8, 1))
    x = g.apply(ops.GroupNorm(2), x, name="group_norm")
    spec = zoo.ModelSpec(g.finish(g.dense("fc", g.layer_norm("norm", g.flatten(x)), 2)))
    loss = Loss(lambda xp, outputs, targets: {"squares": xp.sum(outputs[0] * outputs[0])}, {})

    def conv_gradient(frozen):
        built, weights = BuiltSpec(spec, "NCHW"), lively_weights(spec.graph)
        trainer = backends.load("paddle").Trainer(built, weights, loss, frozen, "float32", graph_mode)
        _, gradients = trainer.gradients(noise(spec), {}, 0)
        trainer.close()
        return np.array(gradients["conv.weight"])

    assert_parity(conv_gradient(["map_norm", "group_norm", "norm"]), conv_gradient([]))

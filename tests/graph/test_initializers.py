import numpy as np
import pytest

import zoo
from zoo.graph.initializers import initial_weights


def test_truncated_normal_stops_at_two_deviations():
    kernel = initial_weights(zoo.describe("alexnet").graph, 0, ["features.8.weight"])["features.8.weight"]
    assert 0.0199 < np.abs(kernel).max() <= 0.02
    assert kernel.std() == pytest.approx(0.01 * 0.8796, rel=0.01)


def test_resnet_starts_as_in_timm():
    weights = initial_weights(zoo.describe("resnet18").graph, 0)
    assert weights["layer4.0.conv1.weight"].std() == pytest.approx((2 / (512 * 9)) ** 0.5, rel=0.01)
    assert np.abs(weights["fc.weight"]).max() == pytest.approx(512**-0.5, rel=0.01)
    assert not weights["layer1.0.bn2.weight"].any()
    assert (weights["layer1.0.bn1.weight"] == 1).all()
    assert {array.dtype for array in weights.values()} == {np.dtype(np.float32)}

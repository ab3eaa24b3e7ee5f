import math

import pytest

from zoo.graph.agreement import excuse_as_rounding


def test_a_gap_that_rounding_explains_passes_with_a_warning(caplog):
    assert excuse_as_rounding("the layer fc", gap=2e-4, noise=1e-4)
    assert "moves the layer fc by 1.0e-04, so a gap of 2.0e-04 passes" in caplog.text


@pytest.mark.parametrize(("gap", "noise"), [(2e-4, 1e-6), (5e-3, 1e-3), (2e-4, math.inf), (math.inf, 1.0)])
def test_a_gap_well_beyond_the_noise_is_not_excused(gap, noise):
    assert not excuse_as_rounding("the layer fc", gap, noise)

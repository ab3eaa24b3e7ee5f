import pytest
from tensorflow.python.eager import context
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

import zoo
from tests import support
from tests.models.test_registry_wide import SMALL


def optimized_graph(name, **options):
    """What TensorFlow runs for a Predictor, which must agree with the eager model."""
    model = support.lively(name, "tf", data_format="NCHW", **options)
    predictor, batch = zoo.Predictor(model), support.noise(zoo.describe(model))
    with context.collect_graphs(optimized=True) as graphs:
        actual = predictor.run(batch)
    support.assert_parity([actual], support.outputs(model, batch))
    return graphs[-1]


@pytest.mark.skipif(not IsMklEnabled(), reason="only oneDNN fuses it")
@pytest.mark.parametrize("name", ["convnext_tiny", "vit_tiny_patch16_224"])
def test_gelu_is_fused_into_the_layer_before_it(name):
    nodes = optimized_graph(name, **SMALL[name]).node
    assert any(b"GeluExact" in node.attr["fused_ops"].list.s for node in nodes if "fused_ops" in node.attr)
    assert not {"Erf", "Erfc"} & {node.op for node in nodes}


def test_large_kernels_stay_out_of_the_graph_and_onednn_keeps_their_layout():
    graph = optimized_graph("alexnet", widths=[96] * 5, hidden=600, input_size=99, num_classes=2)
    assert graph.ByteSize() < 2**17
    if IsMklEnabled():
        convs = [node for node in graph.node if "Conv2D" in node.op]
        assert [node.attr["is_filter_const"].b for node in convs] == [True] * 5

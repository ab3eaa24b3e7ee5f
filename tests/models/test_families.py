import pytest

import zoo
from zoo.graph import ops


def kinds(name, *classes, **options):
    return [node.op for node in zoo.describe(name, **options).graph.nodes if isinstance(node.op, classes)]


def test_alexnet_follows_its_description():
    graph = zoo.describe("alexnet").graph
    order = " ".join(type(node.op).__name__ for node in graph.nodes if not isinstance(node.op, ops.Activation))
    assert order == (
        "Conv MaxPool LRN Conv MaxPool LRN Conv Conv Conv MaxPool Flatten Dense Dropout Dense Dropout Dense"
    )
    assert graph.shapes["features.0"] == (96, 55, 55)
    assert kinds("alexnet", ops.LRN) == [ops.LRN(5, 1.0, 0.001 / 9, 0.75)] * 2


def test_vgg_cifar_has_dropout_after_each_conv_but_a_groups_last():
    assert [op.rate for op in kinds("vgg16_bn_cifar", ops.Dropout)] == [0.3] + [0.4] * 7 + [0.5, 0.5]
    assert zoo.describe("vgg16_bn_cifar", input_size=224).graph.params["classifier.1.weight"].shape == (4096, 25088)


def test_resnet_in_its_original_form():
    graph = zoo.describe("resnet50", stride_on="1x1", stem_pool="average", stages=[1, 2]).graph
    assert (graph["layer2.0.conv1"].op.stride, graph["layer2.0.conv2"].op.stride) == ((2, 2), (1, 1))
    assert graph.shapes["avgpool"] == (64, 55, 55)
    assert graph.shapes[graph.features[-1]] == (512, 28, 28)


def test_cifar_depth_must_be_6n_plus_2():
    assert len(kinds("resnet_cifar20", ops.Conv, ops.Dense, depth=14, shortcut="pad")) == 14
    with pytest.raises(zoo.ZooError, match="such as 20 or 26, not 21"):
        zoo.describe("resnet_cifar20", depth=21)


@pytest.mark.parametrize(
    ("name", "sides"), [("yolov3", [13, 26, 52]), ("yolov3_spp", [13, 26, 52]), ("yolov3_tiny", [13, 26])]
)
def test_yolo_maps_come_coarsest_first(name, sides):
    graph = zoo.describe(name, input_size=416, num_classes=20).graph
    assert [graph.shapes[output] for output in graph.outputs] == [(75, side, side) for side in sides]


def test_dan_plus_joins_its_descriptors_in_order():
    spec = zoo.describe("dan_plus")
    pools = [spec.graph[spec.graph[name].inputs[0]] for name in spec.graph["concat"].inputs]
    assert [(pool.op.kind, spec.graph.shapes[pool.inputs[0]][1]) for pool in pools] == [
        ("max", 7), ("average", 7), ("average", 14), ("max", 14),
    ]  # fmt: skip
    assert spec.graph[pools[2].inputs[0]].inputs == ("features.26",)
    assert (spec.preprocessing.scale, spec.preprocessing.mean) == (1, (129.1863, 104.7624, 93.5940))

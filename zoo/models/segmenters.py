"""What the families of segmenters share."""

from collections.abc import Sequence

from attrs import evolve

from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Segmentation
from zoo.graph.values import UNIFORM

VOC_CLASSES = 21


def conv_norm_relu(g: Builder, names: tuple[str, str], x: Value, width: int, kernel: int, dilation: int = 1) -> Value:
    """`names` are those of the conv and of its batch norm."""
    conv_name, norm_name = names
    x = g.conv(conv_name, x, width, kernel, dilation=dilation, init=UNIFORM)
    return g.relu(g.batch_norm(norm_name, x))


def classify_pixels(g: Builder, name: str, x: Value) -> Value:
    return g.conv(name, x, VOC_CLASSES, 1, bias=True, init=UNIFORM)


def finish_segmenter(g: Builder, logits: Value, backbone: ModelSpec, features: Sequence[Value]) -> ModelSpec:
    """With these logits at the input's size."""
    graph = g.finish(g.apply(ops.Stretch(), logits, g.input, name="logits"), features=features)
    preprocessing = evolve(backbone.preprocessing, resize="stretch", crop_fraction=1.0, interpolation="bilinear")
    return ModelSpec(graph, Segmentation(), preprocessing)

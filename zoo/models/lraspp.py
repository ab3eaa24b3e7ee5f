"""Lite R-ASPP, the segmenter of MobileNetV3's paper (Howard et al., 2019), with its head under torchvision's names."""

from attrs import field, frozen

from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import UNIFORM
from zoo.models.segmenters import classify_pixels, conv_norm_relu, finish_segmenter

_FINE_STRIDE = 8


@frozen
class Cfg:
    backbone: ModelSpec = field(metadata={"fields": {"output_stride": 16}})
    width: int = field(default=128, validator=within(1))


def find_fine_map(backbone: ModelSpec) -> str:
    """In the stage that is nearest to stride 8, the map that its chain of plain shortcuts starts from."""
    graph = backbone.graph
    name = min(graph.outputs, key=lambda name: abs(graph.strides.get(name, 1) - _FINE_STRIDE))
    while isinstance(graph[name].op, ops.Add):
        branch, shortcut = graph[name].inputs[0], graph[name].inputs[-1]
        if shortcut not in graph.ancestors([branch]):
            break
        name = shortcut
    return name


def gate(g: Builder, x: Value, width: int) -> Value:
    y = conv_norm_relu(g, ("cbr.0", "cbr.1"), x, width, 1)
    scale = g.conv("scale.1", g.expand(g.global_pool(x)), width, 1, init=UNIFORM)  # [width, 1, 1]
    return g.multiply(y, g.activation(scale, "sigmoid"))


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(520)
    trunk = cfg.backbone.graph
    with g.scope("backbone"):
        fine, *features = g.include(trunk.ending_at([find_fine_map(cfg.backbone), *trunk.outputs]), g.input)
    with g.scope("classifier"):
        coarse = g.apply(ops.Stretch(), gate(g, features[-1], cfg.width), fine)
        logits = g.add(classify_pixels(g, "low_classifier", fine), classify_pixels(g, "high_classifier", coarse))
    return finish_segmenter(g, logits, cfg.backbone, features)

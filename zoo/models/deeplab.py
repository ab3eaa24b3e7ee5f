"""DeepLabV3 (Chen et al., 2017), with its head under torchvision's names."""

from attrs import field, frozen

from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.models.segmenters import classify_pixels, conv_norm_relu, finish_segmenter

_REACHES = (96, 192, 288)  # of the atrous convs, in the input's pixels: the paper's rates 6, 12 and 18 at stride 16


@frozen
class Cfg:
    backbone: ModelSpec = field(metadata={"fields": {"output_stride": 8}})
    rates: tuple[int, ...] = field(default=(), validator=within(1, 1024))  # by default, they follow from the stride
    width: int = field(default=256, validator=within(1))
    dropout: float = field(default=0.5, validator=within(0, 0.999))


def atrous_pyramid(g: Builder, x: Value, width: int, rates: tuple[int, ...]) -> Value:
    branches = [conv_norm_relu(g, ("convs.0.0", "convs.0.1"), x, width, 1)]
    for index, rate in enumerate(rates, 1):
        branches.append(conv_norm_relu(g, (f"convs.{index}.0", f"convs.{index}.1"), x, width, 3, rate))
    with g.scope(f"convs.{len(branches)}"):
        pooled = conv_norm_relu(g, ("1", "2"), g.expand(g.global_pool(x)), width, 1)  # [width, 1, 1]
        branches.append(g.apply(ops.Stretch(), pooled, x))
    return conv_norm_relu(g, ("project.0", "project.1"), g.concat(*branches), width, 1)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(520)
    with g.scope("backbone"):
        features = g.include(cfg.backbone.graph, g.input)
    stride = cfg.backbone.feature_info[-1].stride or 1
    rates = cfg.rates or tuple(max(1, round(reach / stride)) for reach in _REACHES)
    with g.scope("classifier"):
        with g.scope("0"):
            x = atrous_pyramid(g, features[-1], cfg.width, rates)
            x = g.dropout(x, cfg.dropout)
        x = conv_norm_relu(g, ("1", "2"), x, cfg.width, 3)
        logits = classify_pixels(g, "4", x)
    return finish_segmenter(g, logits, cfg.backbone, features)

"""YOLOv3 (Redmon and Farhadi, 2018). The layers come in the order of the official cfg files."""

from collections.abc import Sequence

from attrs import evolve, field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Detection
from zoo.graph.values import Init
from zoo.models.darknet import EPSILON, unit

Anchors = tuple[tuple[tuple[float, float], ...], ...]
COCO_CLASSES = 80


@frozen
class Cfg:
    backbone: ModelSpec  # a name, or a mapping of `name` and its fields; the registry hands over its feature maps
    anchors: Anchors  # a group for each output, coarsest first
    width: int = field(default=512, validator=within(8))  # of the coarsest neck; halves at each finer one
    spp: tuple[int, ...] = field(default=(), validator=within(1))  # the windows of spatial pyramid pooling


def head(g: Builder, x: Value, width: int, anchors: Sequence[object]) -> Value:
    x = unit(g, "tip", x, width, 3)
    channels = len(anchors) * (5 + COCO_CLASSES)  # for each anchor: a box, its objectness and the classes
    return g.conv("head", x, channels, 1, bias=True, init=Init("normal", 0.01))


def merge(g: Builder, coarse: Value, fine: Value, width: int) -> Value:
    x = unit(g, "lateral", coarse, width, 1)
    x = g.upsample(x, 2)
    return g.concat(x, fine)


def neck(g: Builder, x: Value, width: int, spp: Sequence[int] = ()) -> Value:
    x = unit(g, "conv1", x, width, 1)
    x = unit(g, "conv2", x, 2 * width, 3)
    x = unit(g, "conv3", x, width, 1)
    if spp:
        pools = [g.max_pool(x, window, 1, "same") for window in spp]
        x = g.concat(*reversed(pools), x)
        x = unit(g, "spp", x, width, 1)
    x = unit(g, "conv4", x, 2 * width, 3)
    return unit(g, "conv5", x, width, 1)


def check_backbone(backbone: ModelSpec, levels: int) -> None:
    strides = [feature.stride for feature in backbone.feature_info]
    if len(strides) < levels:
        raise ZooError(f"{backbone.name} has {len(strides)} feature maps, too few for the groups of anchors.")
    if len(set(strides[-levels:])) < levels:
        raise ZooError(
            f"each group of anchors needs a map of its own stride, but {backbone.name}'s last maps have the strides "
            f"{strides[-levels:]}. Leave out its output_stride."
        )


def describe(cfg: Cfg) -> ModelSpec:
    check_backbone(cfg.backbone, len(cfg.anchors))
    g = Builder(608, epsilon=EPSILON)
    with g.scope("backbone"):
        features = g.include(cfg.backbone.graph, g.input)
    x = features[-1]
    outputs = []
    for level, anchors in enumerate(cfg.anchors):
        width = cfg.width // 2**level
        with g.scope(f"levels.{level}"):
            if level == 0:
                x = neck(g, x, width, cfg.spp)
            else:
                x = merge(g, x, features[-1 - level], width)
                x = neck(g, x, width)
            outputs.append(head(g, x, 2 * width, anchors))
    preprocessing = evolve(cfg.backbone.preprocessing, resize="stretch", crop_fraction=1.0)
    return ModelSpec(g.finish(*outputs, features=features), Detection(cfg.anchors), preprocessing)

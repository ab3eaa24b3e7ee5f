"""YOLOv3-tiny: a plain stack of convs and pools, and two outputs."""

from attrs import field, frozen

from zoo.base.schema import within
from zoo.graph.builder import Builder
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Detection
from zoo.models.darknet import EPSILON, PREPROCESSING, unit
from zoo.models.yolo import head, merge

Group = tuple[tuple[float, float], ...]


@frozen
class Cfg:
    anchors: tuple[Group, Group]  # coarsest first
    width: int = field(default=16, validator=within(1))


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(416, epsilon=EPSILON)
    coarse_anchors, fine_anchors = cfg.anchors
    x = g.input
    features = []
    with g.scope("backbone"):
        for stage in range(5):
            x = unit(g, str(stage), x, cfg.width * 2**stage, 3)
            features.append(x)
            x = g.max_pool(x, 2, 2, "same")
        x = unit(g, "5", x, 32 * cfg.width, 3)
        x = g.max_pool(x, 2, 1, "same")
        x = unit(g, "6", x, 64 * cfg.width, 3)
        features.append(x)
    with g.scope("levels.0"):
        x = unit(g, "conv1", x, 16 * cfg.width, 1)
        coarse = head(g, x, 32 * cfg.width, coarse_anchors)
    with g.scope("levels.1"):
        x = merge(g, x, features[-2], 8 * cfg.width)
        fine = head(g, x, 16 * cfg.width, fine_anchors)
    return ModelSpec(g.finish(coarse, fine, features=features), Detection(cfg.anchors), PREPROCESSING)

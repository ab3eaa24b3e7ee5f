"""The Descriptor Aggregation Network (Zhang et al., 2016): VGG's trunk, pooled into descriptors, for regression."""

from typing import Literal

from attrs import field, frozen

from zoo.errors import unknown
from zoo.graph import ops
from zoo.graph.builder import Builder
from zoo.models import vgg
from zoo.schema import not_empty
from zoo.spec import ModelSpec, Preprocessing, Regression

TRAITS = ("extraversion", "neuroticism", "agreeableness", "conscientiousness", "openness")
VGG_FACE = Preprocessing(resize="stretch", crop_fraction=1.0, scale=1.0, mean=(129.1863, 104.7624, 93.5940), std=(1.0,))


@frozen(kw_only=True)
class Cfg(vgg.Trunk):
    descriptors: tuple[tuple[str, Literal["max", "average"]], ...] = field(validator=not_empty)  # map and pooling


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224)
    maps = vgg.trunk(g, cfg)
    descriptors = []
    for name, kind in cfg.descriptors:
        if name not in maps:
            raise unknown("map", name, maps)
        descriptors.append(g.apply(ops.L2Normalize(), g.global_pool(maps[name], kind)))
    x = g.concat(*descriptors) if len(descriptors) > 1 else descriptors[0]
    scores = g.activation(g.dense("fc", x, len(TRAITS)), "sigmoid")
    features = [maps[f"relu{stage}_{depth}"] for stage, depth in enumerate(cfg.stages, 1)]
    graph = g.finish(scores, features=[*features, maps[f"pool{len(cfg.stages)}"]])
    return ModelSpec(graph, Regression(), VGG_FACE, TRAITS)

"""The Descriptor Aggregation Network (Zhang et al., 2016): VGG's trunk, pooled into descriptors, for regression."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError, unknown
from zoo.base.schema import not_empty
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.task_records import BIG_FIVE, Regression
from zoo.models import vgg

VGG_FACE = Preprocessing(resize="stretch", crop_fraction=1.0, scale=1.0, mean=(129.1863, 104.7624, 93.5940), std=(1.0,))
_PLAIN = (("pool5", "max"), ("pool5", "average"))


@frozen(kw_only=True)
class Cfg(vgg.Trunk):
    descriptors: tuple[tuple[str, Literal["max", "average"]], ...] = field(default=_PLAIN, validator=not_empty)
    # "global" pools each descriptor's whole map. The others slide a window over the map of their name, and flatten.
    head: Literal["global", "pool5", "relu5_3"] = field(default="global", metadata={"ask": True})


def pool_globally(g: Builder, cfg: Cfg, maps: dict[str, Value]) -> list[Value]:
    for name, _ in cfg.descriptors:
        if name not in maps:
            raise unknown("map", name, maps)
    return [g.global_pool(maps[name], kind) for name, kind in cfg.descriptors]


def pool_in_windows(g: Builder, cfg: Cfg, maps: dict[str, Value]) -> list[Value]:
    if cfg.descriptors != _PLAIN:
        raise ZooError(f"the head {cfg.head} has descriptors of its own. Take dan, and leave out descriptors.")
    *_, last_relu, last_pool = maps.values()
    pools = (g.max_pool, g.avg_pool)
    if cfg.head == "pool5":
        return [g.flatten(pool(last_pool, 7, 1, "same")) for pool in pools]
    return [g.flatten(pool(last_relu, 2, 2, "same")) for pool in pools]


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224)
    maps = vgg.trunk(g, cfg)
    vectors = pool_globally(g, cfg, maps) if cfg.head == "global" else pool_in_windows(g, cfg, maps)
    descriptors = [g.apply(ops.L2Normalize(), vector) for vector in vectors]
    x = g.concat(*descriptors) if len(descriptors) > 1 else descriptors[0]
    x = g.dense("fc", x, len(BIG_FIVE))
    scores = g.activation(x, "sigmoid")

    features = [maps[f"relu{stage}_{depth}"] for stage, depth in enumerate(cfg.stages, 1)]
    if cfg.head != "relu5_3":  # which leaves the last pool unused
        features.append(maps[f"pool{len(cfg.stages)}"])
    return ModelSpec(g.finish(scores, features=features), Regression(), VGG_FACE, BIG_FIVE)

"""VGG (Simonyan and Zisserman, 2014), under torchvision's names: a layer is named by its place in a sequence."""

import itertools
from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.values import Init

DENSE_INIT = Init("normal", 0.01)


@frozen
class Trunk:
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 100)])
    width: int = field(default=64, validator=within(1))  # doubles at each stage, up to eight times this
    batch_norm: bool = False
    stage_dropout: tuple[float, ...] = ()  # after each conv but a stage's last

    def __attrs_post_init__(self) -> None:
        if self.stage_dropout and len(self.stage_dropout) != len(self.stages):
            raise ZooError(f"stage_dropout needs one rate for each of the {len(self.stages)} stages.")


@frozen
class Cfg(Trunk):
    head: Literal["imagenet", "cifar"] = "imagenet"
    hidden: int = field(default=4096, validator=within(1))
    dropout: float = 0.5


def trunk(g: Builder, cfg: Trunk) -> dict[str, Value]:
    """The maps in order, under the paper's names: relu1_1, ..., pool5."""
    x = g.input
    maps = {}
    names = map(str, itertools.count())  # a ReLU and a pool have no weights, but they use up a name
    with g.scope("features"):
        for stage, depth in enumerate(cfg.stages, 1):
            width = cfg.width * min(2 ** (stage - 1), 8)
            for conv in range(1, depth + 1):
                x = g.conv(next(names), x, width, 3, bias=True)
                if cfg.batch_norm:
                    x = g.batch_norm(next(names), x)
                x = g.relu(x)
                next(names)
                maps[f"relu{stage}_{conv}"] = x
                if cfg.stage_dropout and conv < depth:
                    x = g.dropout(x, cfg.stage_dropout[stage - 1])
            x = g.max_pool(x, 2, 2)
            next(names)
            maps[f"pool{stage}"] = x
    return maps


def imagenet_head(g: Builder, cfg: Cfg, x: Value) -> Value:
    for name in ("0", "3"):
        x = g.dense(name, x, cfg.hidden, init=DENSE_INIT)
        x = g.relu(x)
        x = g.dropout(x, cfg.dropout)
    return g.dense("6", x, 1000, init=DENSE_INIT)


def cifar_head(g: Builder, cfg: Cfg, x: Value) -> Value:
    x = g.dropout(x, cfg.dropout)
    x = g.dense("1", x, cfg.hidden, init=DENSE_INIT)
    x = g.relu(g.batch_norm("2", x))
    x = g.dropout(x, cfg.dropout)
    x = g.dense("5", x, cfg.hidden, init=DENSE_INIT)
    return g.dense("6", x, 10, init=DENSE_INIT)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224)
    *_, x = trunk(g, cfg).values()
    with g.scope("classifier"):
        x = g.flatten(x)
        logits = imagenet_head(g, cfg, x) if cfg.head == "imagenet" else cifar_head(g, cfg, x)
    crop_fraction = 0.875 if cfg.head == "imagenet" else 1.0
    return ModelSpec(g.finish(logits), preprocessing=Preprocessing(crop_fraction=crop_fraction))

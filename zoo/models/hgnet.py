"""PP-HGNetV2 (PaddleClas, 2023), under timm's names."""

import math

from attrs import field, frozen

from zoo.base import limits
from zoo.base.schema import not_empty, within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.values import Init
from zoo.models.blocks import drop_path_rates

PREPROCESSING = Preprocessing(crop_fraction=0.965, interpolation="bicubic")


@frozen
class Stage:
    width: int = field(validator=within(2))
    inner_width: int = field(validator=within(1))  # of each layer of a block
    blocks: int = field(default=1, validator=within(1, 500))
    kernel: int = field(default=3, validator=within(1))
    light: bool = False  # whether a layer is a 1x1 conv and a depthwise one, in place of a full conv


@frozen
class Cfg:
    stem_widths: tuple[int, int] = field(validator=within(2))  # inside the stem, and of its result
    stages: tuple[Stage, ...] = field(validator=not_empty)
    layers: int = field(validator=within(1, 500))  # of each block
    affine: bool = False  # whether a learnable affine block follows each activation
    head_width: int = field(default=2048, validator=within(1))
    epsilon: float = 1e-5
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block


def conv_norm(g: Builder, x: Value, width: int, kernel: int, stride: int = 1, groups: int = 1) -> Value:
    init = Init("he_normal", math.sqrt(groups))  # by the fan-out of one group
    padding: ops.Padding | None = "same" if stride == 1 else None  # which pads an even kernel at the end alone
    x = g.conv("conv", x, width, kernel, stride, padding=padding, groups=groups, init=init)
    return g.batch_norm("bn", x)


def activate(g: Builder, cfg: Cfg, x: Value, affine_name: str = "lab") -> Value:
    x = g.relu(x)
    return g.apply(ops.Affine(), x, name=affine_name) if cfg.affine else x


def unit(g: Builder, cfg: Cfg, name: str, x: Value, width: int, kernel: int, stride: int = 1) -> Value:
    with g.scope(name):
        return activate(g, cfg, conv_norm(g, x, width, kernel, stride))


def light_unit(g: Builder, cfg: Cfg, name: str, x: Value, width: int, kernel: int) -> Value:
    with g.scope(f"{name}.conv1"):
        x = conv_norm(g, x, width, 1)
    with g.scope(f"{name}.conv2"):
        return activate(g, cfg, conv_norm(g, x, width, kernel, groups=width))


def stem(g: Builder, cfg: Cfg) -> Value:
    inner_width, width = cfg.stem_widths
    x = unit(g, cfg, "stem1", g.input, inner_width, 3, 2)
    y = unit(g, cfg, "stem2a", x, inner_width // 2, 2)
    y = unit(g, cfg, "stem2b", y, inner_width, 2)
    x = g.concat(g.max_pool(x, 2, 1, "same"), y)
    x = unit(g, cfg, "stem3", x, inner_width, 3, 2)
    return unit(g, cfg, "stem4", x, width, 1)


def block(g: Builder, cfg: Cfg, stage: Stage, x: Value) -> Value:
    """A chain of layers, whose input and outputs are all joined and then mixed."""
    layer = light_unit if stage.light else unit
    maps = [x]
    for index in range(cfg.layers):
        maps.append(layer(g, cfg, f"layers.{index}", maps[-1], stage.inner_width, stage.kernel))
    x = unit(g, cfg, "aggregation.0", g.concat(*maps), stage.width // 2, 1)
    return unit(g, cfg, "aggregation.1", x, stage.width, 1)


def head(g: Builder, cfg: Cfg, x: Value) -> Value:
    x = g.expand(g.global_pool(x))  # [C, 1, 1]
    x = g.conv("last_conv.0", x, cfg.head_width, 1)
    x = activate(g, cfg, x, "last_conv.2")
    x = g.dropout(g.flatten(x), cfg.dropout)
    return g.dense("fc", x, 1000)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon)
    with g.scope("stem"):
        x = stem(g, cfg)

    blocks = sum(stage.blocks for stage in cfg.stages)
    limits.check_layers(blocks)
    rates = iter(drop_path_rates(cfg.drop_path, blocks))
    features = []
    for number, stage in enumerate(cfg.stages):
        if number > 0:
            with g.scope(f"stages.{number}.downsample"):
                x = conv_norm(g, x, x.channels, 3, 2, groups=x.channels)
        for index in range(stage.blocks):
            rate = next(rates)
            with g.scope(f"stages.{number}.blocks.{index}"):
                y = block(g, cfg, stage, x)
                x = g.add(g.drop_path(y, rate), x) if index > 0 else y
        features.append(x)

    with g.scope("head"):
        logits = head(g, cfg, x)
    return ModelSpec(g.finish(logits, features=features), preprocessing=PREPROCESSING)

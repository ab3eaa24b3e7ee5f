"""MobileNetV2 and V3 (Sandler et al., 2018; Howard et al., 2019), and EfficientNet (Tan and Le, 2019), which scales
V2's blocks. The names are timm's."""

import math
from typing import Literal

from attrs import evolve, field, frozen

from zoo.base import limits
from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Init

Function = Literal["relu", "relu6", "silu", "gelu", "hard_swish", "sigmoid", "hard_sigmoid"]


@frozen
class Block:
    width: int = field(validator=within(1))
    repeats: int = field(default=1, validator=within(1, 500))
    kernel: int = 3  # 1 makes it a plain conv
    stride: int = 1  # of the first repeat
    expand: float = field(default=6.0, validator=within(1, 100))
    squeeze: bool = False
    activation: Function | None = None


@frozen
class Cfg:
    form: Literal["v2", "v3"]  # V3 has a hard gate, sized by the expanded width, and pools before its last conv
    activation: Function
    stages: tuple[tuple[Block, ...], ...] = field(validator=not_empty)
    stem_width: int = field(default=32, validator=within(1))
    head_width: int = field(default=1280, validator=within(1))
    width_scale: float = field(default=1.0, validator=within(0.01, 100))
    depth_scale: float = field(default=1.0, validator=within(0.01, 100))
    same_padding: bool = False  # TensorFlow's, which differs at stride 2
    epsilon: float = 1e-5
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # which the last block nearly reaches


def rounded(width: float) -> int:
    """The nearest multiple of 8 that loses no more than a tenth."""
    return 8 * max(1, int(width + 4) // 8, math.ceil(0.9 * width / 8))


def excite(g: Builder, x: Value, width: int, activation: Function, gate: Function, names: tuple[str, str]) -> Value:
    """Squeeze and excitation (Hu et al., 2017)."""
    with g.scope("se"):
        y = g.activation(g.conv(names[0], g.expand(g.global_pool(x)), width, 1, bias=True), activation)
        return g.multiply(x, g.activation(g.conv(names[1], y, x.channels, 1, bias=True), gate))


def inverted(g: Builder, cfg: Cfg, block: Block, x: Value, drop_path: float) -> Value:
    activation, width, y = block.activation or cfg.activation, rounded(block.width * cfg.width_scale), x
    if block.kernel == 1:
        return g.activation(g.batch_norm("bn1", g.conv("conv", x, width, 1, block.stride)), activation)
    norm, last, last_norm = ("bn1", "conv_pw", "bn2") if block.expand == 1 else ("bn2", "conv_pwl", "bn3")
    if block.expand != 1:
        y = g.activation(g.batch_norm("bn1", g.conv("conv_pw", x, rounded(x.channels * block.expand), 1)), activation)
    init = Init("he_normal", math.sqrt(y.channels))  # by the fan-out of one group
    y = g.conv("conv_dw", y, y.channels, block.kernel, block.stride, groups=y.channels, init=init)
    y = g.activation(g.batch_norm(norm, y), activation)
    if block.squeeze and cfg.form == "v3":
        y = excite(g, y, rounded(y.channels / 4), "relu", "hard_sigmoid", ("conv_reduce", "conv_expand"))
    elif block.squeeze:
        y = excite(g, y, round(x.channels / 4), activation, "sigmoid", ("conv_reduce", "conv_expand"))
    y = g.batch_norm(last_norm, g.conv(last, y, width, 1))
    return g.add(g.drop_path(y, drop_path), x) if block.stride == 1 and x.channels == width else y


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    x = g.conv("conv_stem", g.input, rounded(cfg.stem_width * cfg.width_scale), 3, 2)
    maps = [g.activation(g.batch_norm("bn1", x), cfg.activation)]
    counts = [[(row, math.ceil(row.repeats * cfg.depth_scale)) for row in stage] for stage in cfg.stages]
    limits.check_layers(sum(count for stage in counts for _, count in stage))
    stages = [[evolve(row, stride=1) if i else row for row, count in stage for i in range(count)] for stage in counts]
    blocks = {f"blocks.{i}.{j}": block for i, stage in enumerate(stages) for j, block in enumerate(stage)}
    for index, (name, block) in enumerate(blocks.items()):
        with g.scope(name):
            maps.append(inverted(g, cfg, block, maps[-1], cfg.drop_path * index / len(blocks)))
    if cfg.form == "v3":
        x = g.conv("conv_head", g.expand(g.global_pool(maps[-1])), cfg.head_width, 1, bias=True)
        x = g.flatten(g.activation(x, cfg.activation))
    else:
        x = g.conv("conv_head", maps[-1], rounded(cfg.head_width * max(1, cfg.width_scale)), 1)
        x = g.global_pool(g.activation(g.batch_norm("bn2", x), cfg.activation))
    return ModelSpec(g.finish(g.dense("classifier", g.dropout(x, cfg.dropout), 1000), features=maps))

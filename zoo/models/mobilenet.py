"""MobileNetV2 and V3 (Sandler et al., 2018; Howard et al., 2019); EfficientNet (Tan and Le, 2019), which scales V2's
blocks; and PP-LCNet (Cui et al., 2021), which puts V3's head on V1's blocks. The names are timm's."""

import math
from typing import Literal

from attrs import evolve, field, frozen

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Init
from zoo.models.blocks import ANY_OUTPUT_STRIDE, OutputStride, Step, finish_with_stages, plan_steps, squeeze_excite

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
    fused: bool = False  # EfficientNetV2's: one full conv for the expansion and the depthwise conv
    shortcut: bool = True  # whether the first repeat has one where the shapes allow it

    def __attrs_post_init__(self) -> None:
        if self.fused and self.squeeze:
            raise ZooError("a fused block has no squeeze. Leave out one of the two.")


@frozen
class Cfg:
    # V3 has a hard gate, sized by the expanded width, and pools before its last conv. LCNet does so too, and its
    # blocks end in an activation and have no shortcut.
    form: Literal["v2", "v3", "lcnet"]
    activation: Function
    stages: tuple[tuple[Block, ...], ...] = field(validator=not_empty)
    stem_width: int = field(default=32, validator=within(1))
    head_width: int = field(default=1280, validator=within(1))
    width_scale: float = field(default=1.0, validator=within(0.01, 100))
    depth_scale: float = field(default=1.0, validator=within(0.01, 100))
    scale_ends: bool = True  # whether the scales reach the stem, the head, and the depth of the first and last stage
    same_padding: bool = False  # TensorFlow's, which differs at stride 2
    output_stride: OutputStride = field(default=None, metadata=ANY_OUTPUT_STRIDE)
    dilate_early: bool = False  # torchvision's way: the conv that loses its stride is dilated too
    epsilon: float = 1e-5
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # which the last block nearly reaches


def round_width(width: float) -> int:
    """The nearest multiple of 8 that loses no more than a tenth."""
    nearest = int(width + 4) // 8
    least = math.ceil(0.9 * width / 8)
    return 8 * max(1, nearest, least)


def unroll_blocks(cfg: Cfg) -> dict[str, Block]:
    """Every repeat of every block, in order, by the name of its scope."""

    def repeats(stage: int, block: Block) -> int:
        is_scaled = cfg.scale_ends or 0 < stage < len(cfg.stages) - 1
        return math.ceil(block.repeats * cfg.depth_scale) if is_scaled else block.repeats

    limits.check_layers(sum(repeats(stage, block) for stage, blocks in enumerate(cfg.stages) for block in blocks))
    by_name = {}
    for stage, blocks in enumerate(cfg.stages):
        unrolled = []
        for block in blocks:
            unrolled.append(block)
            unrolled += [evolve(block, stride=1, shortcut=True)] * (repeats(stage, block) - 1)
        for index, block in enumerate(unrolled):
            by_name[f"blocks.{stage}.{index}"] = block
    return by_name


def plain_conv(g: Builder, block: Block, step: Step, x: Value, width: int, activation: Function) -> Value:
    y = g.conv("conv", x, width, block.kernel, step.stride, dilation=step.dilation_before)
    return g.activation(g.batch_norm("bn1", y), activation)


def fused_branch(g: Builder, block: Block, step: Step, x: Value, width: int, activation: Function) -> Value:
    if block.expand == 1:
        return plain_conv(g, block, step, x, width, activation)
    y = g.conv(
        "conv_exp", x, round_width(x.channels * block.expand), block.kernel, step.stride, dilation=step.dilation_before
    )
    y = g.activation(g.batch_norm("bn1", y), activation)
    y = g.conv("conv_pwl", y, width, 1)
    return g.batch_norm("bn2", y)


def depthwise_branch(
    g: Builder, cfg: Cfg, block: Block, step: Step, x: Value, width: int, activation: Function
) -> Value:
    y = x
    if block.expand == 1:  # timm numbers the layers that there are
        depthwise_norm, projection, projection_norm = "bn1", "conv_pw", "bn2"
    else:
        depthwise_norm, projection, projection_norm = "bn2", "conv_pwl", "bn3"
        y = g.conv("conv_pw", y, round_width(x.channels * block.expand), 1)
        y = g.activation(g.batch_norm("bn1", y), activation)

    init = Init("he_normal", math.sqrt(y.channels))  # by the fan-out of one group
    dilation = step.dilation_after if cfg.dilate_early else step.dilation_before
    y = g.conv("conv_dw", y, y.channels, block.kernel, step.stride, dilation=dilation, groups=y.channels, init=init)
    y = g.activation(g.batch_norm(depthwise_norm, y), activation)

    if block.squeeze:
        names = ("conv_reduce", "conv_expand")
        if cfg.form == "v3":
            y = squeeze_excite(g, y, round_width(y.channels / 4), "relu", "hard_sigmoid", names)
        elif cfg.form == "lcnet":
            y = squeeze_excite(g, y, y.channels // 4, "relu", "hard_sigmoid", names)
        else:
            y = squeeze_excite(g, y, round(x.channels / 4), activation, "sigmoid", names)

    y = g.conv(projection, y, width, 1)
    return g.batch_norm(projection_norm, y)


def inverted_residual(g: Builder, cfg: Cfg, block: Block, step: Step, x: Value, drop_path: float) -> Value:
    activation = block.activation or cfg.activation
    width = round_width(block.width * cfg.width_scale)
    if block.kernel == 1:
        return plain_conv(g, block, step, x, width, activation)
    if block.fused:
        y = fused_branch(g, block, step, x, width, activation)
    else:
        y = depthwise_branch(g, cfg, block, step, x, width, activation)
    if cfg.form == "lcnet":
        return g.activation(y, activation)
    if not block.shortcut or step.downsamples or x.channels != width:
        return y
    y = g.drop_path(y, drop_path)
    return g.add(y, x)


def v2_head(g: Builder, cfg: Cfg, x: Value) -> Value:
    scale = max(1, cfg.width_scale) if cfg.scale_ends else 1
    x = g.conv("conv_head", x, round_width(cfg.head_width * scale), 1)
    x = g.activation(g.batch_norm("bn2", x), cfg.activation)
    return g.global_pool(x)


def v3_head(g: Builder, cfg: Cfg, x: Value) -> Value:
    x = g.expand(g.global_pool(x))  # [C, 1, 1]
    x = g.conv("conv_head", x, cfg.head_width, 1, bias=True)
    x = g.activation(x, cfg.activation)
    return g.flatten(x)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    stem_scale = cfg.width_scale if cfg.scale_ends else 1
    x = g.conv("conv_stem", g.input, round_width(cfg.stem_width * stem_scale), 3, 2)
    x = g.activation(g.batch_norm("bn1", x), cfg.activation)

    features = []
    blocks = unroll_blocks(cfg)
    steps = plan_steps((block.stride for block in blocks.values()), 2, cfg.output_stride)
    for index, ((name, block), step) in enumerate(zip(blocks.items(), steps, strict=True)):
        if step.downsamples:
            features.append(x)
        with g.scope(name):
            x = inverted_residual(g, cfg, block, step, x, cfg.drop_path * index / len(blocks))
    features.append(x)

    x = v2_head(g, cfg, x) if cfg.form == "v2" else v3_head(g, cfg, x)
    x = g.dropout(x, cfg.dropout)
    logits = g.dense("classifier", x, 1000)
    return ModelSpec(finish_with_stages(g, logits, features))

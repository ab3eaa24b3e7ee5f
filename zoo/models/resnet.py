"""ResNet (He et al., 2015), with its ResNeXt, wide, squeeze-and-excitation and D forms, under timm's names."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import ZEROS
from zoo.models.blocks import (
    ANY_OUTPUT_STRIDE,
    OutputStride,
    Step,
    drop_path_rates,
    finish_with_stages,
    plan_steps,
    squeeze_excite,
    stage_widths,
)


@frozen
class Cfg:
    block: Literal["basic", "bottleneck"]
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    width: int = field(default=64, validator=within(1))
    widths: tuple[int, ...] = field(default=(), validator=within(1))  # of the stages, where `width` does not double
    groups: int = field(default=1, validator=within(1))  # of a bottleneck's 3x3
    group_width: int = field(default=64, validator=within(1))  # in the first stage, at a width of 64
    squeeze: bool = False
    deep_stem: bool = False  # three 3x3 convs for the 7x7
    pool_shortcut: bool = False  # an average pool for the shortcut's stride
    # The paper strides a bottleneck's first 1x1, and timm its 3x3. Weights of either fit both.
    stride_on: Literal["3x3", "1x1"] = field(default="3x3", metadata={"ask": True})
    stem_pool: Literal["max", "average"] = "max"  # the average pool is unpadded
    project_first: bool = False  # whether the first block has a projection shortcut even where it needs none
    same_padding: bool = False  # TensorFlow's, which differs at stride 2
    output_stride: OutputStride = field(default=None, metadata=ANY_OUTPUT_STRIDE)
    epsilon: float = 1e-5
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block

    def __attrs_post_init__(self) -> None:
        if self.block == "basic" and (self.groups, self.group_width) != (1, 64):
            raise ZooError("groups and group_width shape a bottleneck. Leave them out, or set block=bottleneck.")


def basic(g: Builder, x: Value, width: int, step: Step) -> Value:
    x = g.conv("conv1", x, width, 3, step.stride, dilation=step.dilation_before)
    x = g.relu(g.batch_norm("bn1", x))
    x = g.conv("conv2", x, width, 3, dilation=step.dilation_after)
    return g.batch_norm("bn2", x, init=ZEROS)


def bottleneck(g: Builder, cfg: Cfg, x: Value, width: int, step: Step) -> Value:
    inner_width = width * cfg.group_width // 64 * cfg.groups
    if cfg.stride_on == "1x1":
        first_stride, second_stride, dilation = step.stride, 1, step.dilation_after
    else:
        first_stride, second_stride, dilation = 1, step.stride, step.dilation_before
    x = g.conv("conv1", x, inner_width, 1, first_stride)
    x = g.relu(g.batch_norm("bn1", x))
    x = g.conv("conv2", x, inner_width, 3, second_stride, dilation=dilation, groups=cfg.groups)
    x = g.relu(g.batch_norm("bn2", x))
    x = g.conv("conv3", x, 4 * width, 1)
    return g.batch_norm("bn3", x, init=ZEROS)


def residual(g: Builder, cfg: Cfg, x: Value, width: int, step: Step) -> Value:
    x = basic(g, x, width, step) if cfg.block == "basic" else bottleneck(g, cfg, x, width, step)
    if cfg.squeeze:
        squeezed_width = max(8, (x.channels + 64) // 128 * 8)  # a sixteenth, to the nearest multiple of 8
        x = squeeze_excite(g, x, squeezed_width, "relu", "sigmoid", ("fc1", "fc2"))
    return x


def shortcut(g: Builder, x: Value, width: int, step: Step, always_project: bool = False, pool: bool = False) -> Value:
    if not step.downsamples and x.channels == width and not always_project:
        return x
    if not pool:
        x = g.conv("downsample.0", x, width, 1, step.stride)
        return g.batch_norm("downsample.1", x)
    if step.downsamples:
        x = g.avg_pool(x, 2, step.stride, "same")
    x = g.conv("downsample.1", x, width, 1)
    return g.batch_norm("downsample.2", x)


def stem(g: Builder, cfg: Cfg) -> Value:
    if cfg.deep_stem:
        half_width = (cfg.width + 1) // 2
        with g.scope("conv1"):
            x = g.conv("0", g.input, half_width, 3, 2)
            x = g.relu(g.batch_norm("1", x))
            x = g.conv("3", x, half_width, 3)
            x = g.relu(g.batch_norm("4", x))
            x = g.conv("6", x, cfg.width, 3)
    else:
        x = g.conv("conv1", g.input, cfg.width, 7, 2)
    return g.relu(g.batch_norm("bn1", x))


def stem_pool(g: Builder, cfg: Cfg, x: Value) -> Value:
    if cfg.stem_pool == "average":
        return g.avg_pool(x, 3, 2)
    return g.max_pool(x, 3, 2, "same" if cfg.same_padding else 1)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    x = stem(g, cfg)
    features = [x]
    x = stem_pool(g, cfg, x)

    strides = [2 if stage > 0 and block == 0 else 1 for stage, depth in enumerate(cfg.stages) for block in range(depth)]
    steps = iter(plan_steps(strides, 4, cfg.output_stride))
    rates = iter(drop_path_rates(cfg.drop_path, sum(cfg.stages)))
    widths = stage_widths(cfg.width, cfg.widths, len(cfg.stages))
    for stage, (depth, width) in enumerate(zip(cfg.stages, widths, strict=True)):
        for block in range(depth):
            step = next(steps)
            always_project = cfg.project_first and stage == 0 and block == 0
            with g.scope(f"layer{stage + 1}.{block}"):
                y = residual(g, cfg, x, width, step)
                y = g.drop_path(y, next(rates))
                x = shortcut(g, x, y.channels, step, always_project, cfg.pool_shortcut)
                x = g.relu(g.add(y, x))
        features.append(x)

    x = g.global_pool(x)
    logits = g.dense("fc", x, 1000)
    return ModelSpec(finish_with_stages(g, logits, features))

"""ResNet (He et al., 2015), with its ResNeXt, wide, squeeze-and-excitation and D forms, under timm's names."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import ZEROS
from zoo.models.blocks import drop_path_rates, squeeze_excite, stage_widths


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
    epsilon: float = 1e-5
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block

    def __attrs_post_init__(self) -> None:
        if self.block == "basic" and (self.groups, self.group_width) != (1, 64):
            raise ZooError("groups and group_width shape a bottleneck. Leave them out, or set block=bottleneck.")


def basic(g: Builder, x: Value, width: int, stride: int) -> Value:
    x = g.conv("conv1", x, width, 3, stride)
    x = g.relu(g.batch_norm("bn1", x))
    x = g.conv("conv2", x, width, 3)
    return g.batch_norm("bn2", x, init=ZEROS)


def bottleneck(g: Builder, cfg: Cfg, x: Value, width: int, stride: int) -> Value:
    inner_width = width * cfg.group_width // 64 * cfg.groups
    x = g.conv("conv1", x, inner_width, 1, stride if cfg.stride_on == "1x1" else 1)
    x = g.relu(g.batch_norm("bn1", x))
    x = g.conv("conv2", x, inner_width, 3, stride if cfg.stride_on == "3x3" else 1, groups=cfg.groups)
    x = g.relu(g.batch_norm("bn2", x))
    x = g.conv("conv3", x, 4 * width, 1)
    return g.batch_norm("bn3", x, init=ZEROS)


def residual(g: Builder, cfg: Cfg, x: Value, width: int, stride: int) -> Value:
    x = basic(g, x, width, stride) if cfg.block == "basic" else bottleneck(g, cfg, x, width, stride)
    if cfg.squeeze:
        squeezed_width = max(8, (x.channels + 64) // 128 * 8)  # a sixteenth, to the nearest multiple of 8
        x = squeeze_excite(g, x, squeezed_width, "relu", "sigmoid", ("fc1", "fc2"))
    return x


def shortcut(g: Builder, x: Value, width: int, stride: int, always_project: bool = False, pool: bool = False) -> Value:
    if stride == 1 and x.channels == width and not always_project:
        return x
    if not pool:
        x = g.conv("downsample.0", x, width, 1, stride)
        return g.batch_norm("downsample.1", x)
    if stride > 1:
        x = g.avg_pool(x, stride, stride, "same")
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
    x = g.relu(g.batch_norm("bn1", x))
    if cfg.stem_pool == "average":
        return g.avg_pool(x, 3, 2)
    return g.max_pool(x, 3, 2, "same" if cfg.same_padding else 1)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    x = stem(g, cfg)

    rates = iter(drop_path_rates(cfg.drop_path, sum(cfg.stages)))
    widths = stage_widths(cfg.width, cfg.widths, len(cfg.stages))
    for stage, (depth, width) in enumerate(zip(cfg.stages, widths, strict=True)):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            always_project = cfg.project_first and stage == 0 and block == 0
            with g.scope(f"layer{stage + 1}.{block}"):
                y = residual(g, cfg, x, width, stride)
                y = g.drop_path(y, next(rates))
                x = shortcut(g, x, y.channels, stride, always_project, cfg.pool_shortcut)
                x = g.relu(g.add(y, x))

    x = g.global_pool(x)
    logits = g.dense("fc", x, 1000)
    return ModelSpec(g.finish(logits))

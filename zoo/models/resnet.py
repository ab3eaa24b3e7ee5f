"""ResNet (He et al., 2015), with its ResNeXt, wide, squeeze-and-excitation and D forms, under timm's names."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import ZEROS
from zoo.models.mobilenet import excite


@frozen
class Cfg:
    block: Literal["basic", "bottleneck"]
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    width: int = field(default=64, validator=within(1))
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
    y = g.relu(g.batch_norm("bn1", g.conv("conv1", x, width, 3, stride)))
    return g.batch_norm("bn2", g.conv("conv2", y, width, 3), init=ZEROS)


def bottleneck(g: Builder, cfg: Cfg, x: Value, width: int, stride: int) -> Value:
    first, second = (stride, 1) if cfg.stride_on == "1x1" else (1, stride)
    inner = width * cfg.group_width // 64 * cfg.groups
    y = g.relu(g.batch_norm("bn1", g.conv("conv1", x, inner, 1, first)))
    y = g.relu(g.batch_norm("bn2", g.conv("conv2", y, inner, 3, second, groups=cfg.groups)))
    return g.batch_norm("bn3", g.conv("conv3", y, 4 * width, 1), init=ZEROS)


def shortcut(g: Builder, x: Value, width: int, stride: int, always: bool = False, pool: bool = False) -> Value:
    if stride == 1 and x.channels == width and not always:
        return x
    if pool:
        x = g.avg_pool(x, stride, stride, "same") if stride > 1 else x
        return g.batch_norm("downsample.2", g.conv("downsample.1", x, width, 1))
    return g.batch_norm("downsample.1", g.conv("downsample.0", x, width, 1, stride))


def stem(g: Builder, cfg: Cfg) -> Value:
    if not cfg.deep_stem:
        return g.conv("conv1", g.input, cfg.width, 7, 2)
    with g.scope("conv1"):
        x = g.relu(g.batch_norm("1", g.conv("0", g.input, -(-cfg.width // 2), 3, 2)))
        return g.conv("6", g.relu(g.batch_norm("4", g.conv("3", x, x.channels, 3))), cfg.width, 3)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    x = g.relu(g.batch_norm("bn1", stem(g, cfg)))
    x = g.max_pool(x, 3, 2, "same" if cfg.same_padding else 1) if cfg.stem_pool == "max" else g.avg_pool(x, 3, 2)
    blocks = ((stage, block) for stage, depth in enumerate(cfg.stages) for block in range(depth))
    for index, (stage, block) in enumerate(blocks):
        width, stride = cfg.width * 2**stage, 2 if stage and not block else 1
        with g.scope(f"layer{stage + 1}.{block}"):
            y = basic(g, x, width, stride) if cfg.block == "basic" else bottleneck(g, cfg, x, width, stride)
            if cfg.squeeze:
                y = excite(g, y, max(8, (y.channels + 64) // 128 * 8), "relu", "sigmoid", ("fc1", "fc2"))
            y = g.drop_path(y, cfg.drop_path * index / max(1, sum(cfg.stages) - 1))
            x = shortcut(g, x, y.channels, stride, cfg.project_first and not index, cfg.pool_shortcut)
            x = g.relu(g.add(y, x))
    return ModelSpec(g.finish(g.dense("fc", g.global_pool(x), 1000)))

"""ResNet (He et al., 2015), under timm's names."""

from typing import Literal

from attrs import field, frozen

from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.schema import not_empty, within
from zoo.spec import ModelSpec


@frozen
class Cfg:
    block: Literal["basic", "bottleneck"]
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    width: int = field(default=64, validator=within(1))
    # The paper strides a bottleneck's first 1x1, and timm its 3x3. Weights of either fit both.
    stride_on: Literal["3x3", "1x1"] = field(default="3x3", metadata={"ask": True})
    stem_pool: Literal["max", "average"] = "max"  # the average pool is unpadded
    project_first: bool = False  # whether the first block has a projection shortcut even where it needs none
    same_padding: bool = False  # TensorFlow's, which differs at stride 2
    epsilon: float = 1e-5


def basic(g: Builder, x: Value, width: int, stride: int) -> Value:
    y = g.relu(g.batch_norm("bn1", g.conv("conv1", x, width, 3, stride)))
    return g.batch_norm("bn2", g.conv("conv2", y, width, 3), init=ops.ZEROS)


def bottleneck(g: Builder, cfg: Cfg, x: Value, width: int, stride: int) -> Value:
    first, second = (stride, 1) if cfg.stride_on == "1x1" else (1, stride)
    y = g.relu(g.batch_norm("bn1", g.conv("conv1", x, width, 1, first)))
    y = g.relu(g.batch_norm("bn2", g.conv("conv2", y, width, 3, second)))
    return g.batch_norm("bn3", g.conv("conv3", y, 4 * width, 1), init=ops.ZEROS)


def shortcut(g: Builder, x: Value, width: int, stride: int, always: bool = False) -> Value:
    if stride == 1 and x.channels == width and not always:
        return x
    return g.batch_norm("downsample.1", g.conv("downsample.0", x, width, 1, stride))


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    x = g.relu(g.batch_norm("bn1", g.conv("conv1", g.input, cfg.width, 7, 2)))
    x = g.max_pool(x, 3, 2, "same" if cfg.same_padding else 1) if cfg.stem_pool == "max" else g.avg_pool(x, 3, 2)
    for stage, depth in enumerate(cfg.stages):
        for block in range(depth):
            width, stride = cfg.width * 2**stage, 2 if stage and not block else 1
            with g.scope(f"layer{stage + 1}.{block}"):
                y = basic(g, x, width, stride) if cfg.block == "basic" else bottleneck(g, cfg, x, width, stride)
                x = g.relu(g.add(y, shortcut(g, x, y.channels, stride, cfg.project_first and not stage + block)))
    return ModelSpec(g.finish(g.dense("fc", g.global_pool(x), 1000)))

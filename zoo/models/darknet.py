"""Darknet-53 (Redmon and Farhadi, 2018), under timm's names."""

from attrs import field, frozen

from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.values import ONES, Init

EPSILON = 1e-6  # of Darknet's batch norm, as OpenCV runs it
_QUIET = Init("constant", 0.01)  # a residual branch starts near nothing, but off the kink of its activation
PREPROCESSING = Preprocessing("stretch", 1.0, mean=(0.0,), std=(1.0,), antialias=False)


@frozen
class Cfg:
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    width: int = field(default=32, validator=within(1))
    slope: float = 0.1  # of the leaky ReLU; timm's weights need 0.01
    epsilon: float = 1e-5


def unit(
    g: Builder, name: str, x: Value, width: int, kernel: int, stride: int = 1, *, slope: float = 0.1, init: Init = ONES
) -> Value:
    """Darknet's convolutional layer: conv, batch norm, leaky ReLU."""
    with g.scope(name):
        x = g.conv("conv", x, width, kernel, stride)
        x = g.batch_norm("bn", x, init=init)
        return g.activation(x, "leaky_relu", slope)


def block(g: Builder, cfg: Cfg, x: Value) -> Value:
    y = unit(g, "conv1", x, x.channels // 2, 1, slope=cfg.slope)
    y = unit(g, "conv2", y, x.channels, 3, slope=cfg.slope, init=_QUIET)
    return g.add(y, x)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(256, epsilon=cfg.epsilon)
    x = unit(g, "stem.conv1", g.input, cfg.width, 3, slope=cfg.slope)
    for stage, depth in enumerate(cfg.stages):
        x = unit(g, f"stages.{stage}.conv_down", x, 2 * x.channels, 3, 2, slope=cfg.slope)
        for index in range(depth):
            with g.scope(f"stages.{stage}.blocks.{index}"):
                x = block(g, cfg, x)
    x = g.global_pool(x)
    logits = g.dense("head.fc", x, 1000, init=Init("normal", 0.01))
    return ModelSpec(g.finish(logits), preprocessing=Preprocessing(crop_fraction=1.0, mean=(0.0,), std=(1.0,)))

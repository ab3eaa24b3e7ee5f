"""The ResNets for 32x32 images (He et al., 2015, section 4.2): three stages of n basic blocks, 6n + 2 layers."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.models import resnet
from zoo.models.blocks import Step


@frozen
class Cfg:
    depth: int = field(validator=within(8, 1502))
    width: int = field(default=16, validator=within(1))
    shortcut: Literal["projection", "pad"] = "projection"  # the paper's options B and A
    same_padding: bool = False  # TensorFlow's, which differs at stride 2
    epsilon: float = 1e-5

    def __attrs_post_init__(self) -> None:
        if self.depth % 6 != 2:
            below = self.depth - (self.depth - 2) % 6
            raise ZooError(f"depth must be 6n + 2, such as {below} or {below + 6}, not {self.depth}.")


def shortcut(g: Builder, cfg: Cfg, x: Value, width: int, stride: int) -> Value:
    if cfg.shortcut == "projection" or stride == 1:
        return resnet.shortcut(g, x, width, Step(stride))
    extra = width - x.channels
    x = g.max_pool(x, 1, stride)  # a window of 1 only subsamples
    return g.apply(ops.Pad(channels=(extra // 2, extra - extra // 2)), x)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(32, epsilon=cfg.epsilon, same_padding=cfg.same_padding)
    x = g.conv("conv1", g.input, cfg.width, 3)
    x = g.relu(g.batch_norm("bn1", x))
    for stage in range(3):
        width = cfg.width * 2**stage
        for block in range(cfg.depth // 6):
            stride = 2 if stage > 0 and block == 0 else 1
            with g.scope(f"layer{stage + 1}.{block}"):
                y = resnet.basic(g, x, width, Step(stride))
                x = shortcut(g, cfg, x, width, stride)
                x = g.relu(g.add(y, x))
    x = g.global_pool(x)
    logits = g.dense("fc", x, 10)
    return ModelSpec(g.finish(logits), preprocessing=Preprocessing(crop_fraction=1.0))

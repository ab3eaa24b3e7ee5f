"""ConvNeXt (Liu et al., 2022), under timm's names."""

from attrs import field, frozen

from zoo.base.schema import not_empty, within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Init
from zoo.models.vit import INIT, mlp


@frozen
class Cfg:
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    width: int = field(default=96, validator=within(1))  # doubles at each stage
    epsilon: float = 1e-6
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block


def patchify(g: Builder, name: str, x: Value, width: int, size: int) -> Value:
    return g.conv(name, x, width, size, size, padding=0, bias=True, init=INIT)


def block(g: Builder, cfg: Cfg, x: Value, drop_path: float) -> Value:
    y = g.conv("conv_dw", x, x.channels, 7, groups=x.channels, bias=True, init=INIT)
    y = mlp(g, g.layer_norm("norm", y, cfg.epsilon), 4 * x.channels)
    return g.add(g.drop_path(g.apply(ops.Scale(Init("constant", 1e-6)), y, name="gamma"), drop_path), x)


def describe(cfg: Cfg) -> ModelSpec:
    g, maps = Builder(224), list[Value]()
    x = g.layer_norm("stem.1", patchify(g, "stem.0", g.input, cfg.width, 4), cfg.epsilon)
    for stage, depth in enumerate(cfg.stages):
        with g.scope(f"stages.{stage}"):
            if stage:
                x = patchify(g, "downsample.1", g.layer_norm("downsample.0", x, cfg.epsilon), 2 * x.channels, 2)
            for index in range(depth):
                with g.scope(f"blocks.{index}"):
                    maps.append(x := block(g, cfg, x, cfg.drop_path * len(maps) / max(1, sum(cfg.stages) - 1)))
    x = g.dropout(g.layer_norm("head.norm", g.global_pool(x), cfg.epsilon), cfg.dropout)
    return ModelSpec(g.finish(g.dense("head.fc", x, 1000, init=INIT), features=maps))

"""ConvNeXt (Liu et al., 2022), under timm's names."""

from attrs import field, frozen

from zoo.base.schema import not_empty, within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Init
from zoo.models.blocks import TRANSFORMER_INIT, drop_path_rates, mlp, stage_widths


@frozen
class Cfg:
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    width: int = field(default=96, validator=within(1))  # doubles at each stage
    widths: tuple[int, ...] = field(default=(), validator=within(1))  # of the stages, in place of `width`
    epsilon: float = 1e-6
    head_epsilon: float | None = None  # where the last norm has one of its own
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block


def patchify(g: Builder, name: str, x: Value, width: int, size: int) -> Value:
    return g.conv(name, x, width, size, size, padding=0, bias=True, init=TRANSFORMER_INIT)


def block(g: Builder, cfg: Cfg, x: Value, drop_path: float) -> Value:
    y = g.conv("conv_dw", x, x.channels, 7, groups=x.channels, bias=True, init=TRANSFORMER_INIT)
    y = g.layer_norm("norm", y, cfg.epsilon)
    y = mlp(g, y, 4 * x.channels)
    y = g.apply(ops.Scale(Init("constant", 1e-6)), y, name="gamma")
    y = g.drop_path(y, drop_path)
    return g.add(y, x)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224)
    widths = stage_widths(cfg.width, cfg.widths, len(cfg.stages))
    x = patchify(g, "stem.0", g.input, widths[0], 4)
    x = g.layer_norm("stem.1", x, cfg.epsilon)

    rates = iter(drop_path_rates(cfg.drop_path, sum(cfg.stages)))
    features = []
    for stage, depth in enumerate(cfg.stages):
        with g.scope(f"stages.{stage}"):
            if stage > 0:
                x = g.layer_norm("downsample.0", x, cfg.epsilon)
                x = patchify(g, "downsample.1", x, widths[stage], 2)
            for index in range(depth):
                with g.scope(f"blocks.{index}"):
                    x = block(g, cfg, x, next(rates))
        features.append(x)

    x = g.global_pool(x)
    x = g.layer_norm("head.norm", x, cfg.epsilon if cfg.head_epsilon is None else cfg.head_epsilon)
    x = g.dropout(x, cfg.dropout)
    logits = g.dense("head.fc", x, 1000, init=TRANSFORMER_INIT)
    return ModelSpec(g.finish(logits, features=features))

"""DenseNet (Huang et al., 2016), under timm's names."""

from attrs import field, frozen

from zoo.base.schema import not_empty, within
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec


@frozen
class Cfg:
    stages: tuple[int, ...] = field(validator=[not_empty, within(1, 500)])
    growth: int = field(default=32, validator=within(1))
    epsilon: float = 1e-5
    dropout: float = 0.0


def unit(g: Builder, suffix: str, x: Value, width: int, kernel: int) -> Value:
    return g.conv(f"conv{suffix}", g.relu(g.batch_norm(f"norm{suffix}", x)), width, kernel)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon)
    with g.scope("features"):
        maps = [g.relu(g.batch_norm("norm0", g.conv("conv0", g.input, 2 * cfg.growth, 7, 2)))]
        x = g.max_pool(maps[0], 3, 2, 1)
        for stage, depth in enumerate(cfg.stages):
            if stage:
                with g.scope(f"transition{stage}"):
                    x = g.avg_pool(unit(g, "", x, x.channels // 2, 1), 2, 2)
            for layer in range(depth):
                with g.scope(f"denseblock{stage + 1}.denselayer{layer + 1}"):
                    x = g.concat(x, unit(g, "2", unit(g, "1", x, 4 * cfg.growth, 1), cfg.growth, 3))
            maps.append(x)
        maps.append(g.relu(g.batch_norm("norm5", x)))
    logits = g.dense("classifier", g.dropout(g.global_pool(maps[-1]), cfg.dropout), 1000)
    return ModelSpec(g.finish(logits, features=maps))

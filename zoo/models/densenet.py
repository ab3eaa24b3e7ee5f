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
    x = g.batch_norm(f"norm{suffix}", x)
    x = g.relu(x)
    return g.conv(f"conv{suffix}", x, width, kernel)


def dense_layer(g: Builder, x: Value, growth: int) -> Value:
    y = unit(g, "1", x, 4 * growth, 1)
    y = unit(g, "2", y, growth, 3)
    return g.concat(x, y)


def transition(g: Builder, x: Value) -> Value:
    x = unit(g, "", x, x.channels // 2, 1)
    return g.avg_pool(x, 2, 2)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224, epsilon=cfg.epsilon)
    with g.scope("features"):
        x = g.conv("conv0", g.input, 2 * cfg.growth, 7, 2)
        x = g.relu(g.batch_norm("norm0", x))
        features = [x]
        x = g.max_pool(x, 3, 2, 1)
        for stage, depth in enumerate(cfg.stages):
            if stage > 0:
                with g.scope(f"transition{stage}"):
                    x = transition(g, x)
            for layer in range(depth):
                with g.scope(f"denseblock{stage + 1}.denselayer{layer + 1}"):
                    x = dense_layer(g, x, cfg.growth)
            features.append(x)
        x = g.relu(g.batch_norm("norm5", x))
        features.append(x)
    x = g.global_pool(x)
    x = g.dropout(x, cfg.dropout)
    logits = g.dense("classifier", x, 1000)
    return ModelSpec(g.finish(logits, features=features))

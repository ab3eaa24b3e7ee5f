"""AlexNet in one tower (Krizhevsky et al., 2012), and its "one weird trick" form (2014), under torchvision's names."""

from attrs import field, frozen

from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Init

LRN = ops.LRN(radius=5, bias=1.0, alpha=0.001 / 9, beta=0.75)


@frozen
class Cfg:
    widths: tuple[int, int, int, int, int] = field(validator=within(1))
    stem_padding: int = field(validator=within(0))
    lrn: bool
    dropout_before: bool  # before each hidden dense layer, or after it
    init: Init
    hidden: int = field(default=4096, validator=within(1))
    dropout: float = 0.5


def conv_relu(
    g: Builder, cfg: Cfg, name: str, x: Value, width: int, kernel: int, stride: int = 1, padding: int | None = None
) -> Value:
    x = g.conv(name, x, width, kernel, stride, padding=padding, bias=True, init=cfg.init)
    return g.relu(x)


def pool_and_norm(g: Builder, cfg: Cfg, x: Value) -> Value:
    x = g.max_pool(x, 3, 2)
    return g.apply(LRN, x) if cfg.lrn else x


def hidden_layer(g: Builder, cfg: Cfg, name: str, x: Value) -> Value:
    if cfg.dropout_before:
        x = g.dropout(x, cfg.dropout)
    x = g.dense(name, x, cfg.hidden, init=cfg.init)
    x = g.relu(x)
    if not cfg.dropout_before:
        x = g.dropout(x, cfg.dropout)
    return x


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(227)
    with g.scope("features"):
        x = conv_relu(g, cfg, "0", g.input, cfg.widths[0], 11, stride=4, padding=cfg.stem_padding)
        x = pool_and_norm(g, cfg, x)
        x = conv_relu(g, cfg, "3", x, cfg.widths[1], 5)
        x = pool_and_norm(g, cfg, x)
        x = conv_relu(g, cfg, "6", x, cfg.widths[2], 3)
        x = conv_relu(g, cfg, "8", x, cfg.widths[3], 3)
        x = conv_relu(g, cfg, "10", x, cfg.widths[4], 3)
        x = g.max_pool(x, 3, 2)
    with g.scope("classifier"):
        x = g.flatten(x)
        x = hidden_layer(g, cfg, "1", x)
        x = hidden_layer(g, cfg, "4", x)
        logits = g.dense("6", x, 1000, init=cfg.init)
    return ModelSpec(g.finish(logits))

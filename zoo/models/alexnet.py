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


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(227)

    def conv(name: str, x: Value, width: int, kernel: int, stride: int = 1, padding: int | None = None) -> Value:
        return g.relu(g.conv(name, x, width, kernel, stride, padding=padding, bias=True, init=cfg.init))

    def reduce(x: Value) -> Value:
        x = g.max_pool(x, 3, 2)
        return g.apply(LRN, x) if cfg.lrn else x

    with g.scope("features"):
        x = reduce(conv("0", g.input, cfg.widths[0], 11, 4, cfg.stem_padding))
        x = reduce(conv("3", x, cfg.widths[1], 5))
        for name, width in zip(("6", "8", "10"), cfg.widths[2:], strict=True):
            x = conv(name, x, width, 3)
        x = g.max_pool(x, 3, 2)
    with g.scope("classifier"):
        before, after = (cfg.dropout, 0.0) if cfg.dropout_before else (0.0, cfg.dropout)
        x = g.flatten(x)
        for name in ("1", "4"):
            x = g.dropout(g.relu(g.dense(name, g.dropout(x, before), cfg.hidden, init=cfg.init)), after)
        return ModelSpec(g.finish(g.dense("6", x, 1000, init=cfg.init)))

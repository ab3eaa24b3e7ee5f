"""The blocks that several families share."""

from zoo.base.errors import ZooError
from zoo.graph.builder import Builder, Value
from zoo.graph.ops import Function
from zoo.graph.values import Init

TRANSFORMER_INIT = Init("normal", 0.02)


def squeeze_excite(
    g: Builder, x: Value, width: int, activation: Function, gate: Function, names: tuple[str, str]
) -> Value:
    """Squeeze and excitation (Hu et al., 2017). `names` are those of the conv down to `width` and the one back up."""
    reduce_name, expand_name = names
    with g.scope("se"):
        y = g.expand(g.global_pool(x))  # [C, 1, 1]
        y = g.conv(reduce_name, y, width, 1, bias=True)
        y = g.activation(y, activation)
        y = g.conv(expand_name, y, x.channels, 1, bias=True)
        y = g.activation(y, gate)
        return g.multiply(x, y)


def mlp(g: Builder, x: Value, hidden: int) -> Value:
    """A transformer's feed-forward block, at each token or each place of a map."""
    with g.scope("mlp"):
        y = g.dense("fc1", x, hidden, init=TRANSFORMER_INIT)
        y = g.activation(y, "gelu")
        return g.dense("fc2", y, x.channels, init=TRANSFORMER_INIT)


def stage_widths(first_width: int, widths: tuple[int, ...], stages: int) -> tuple[int, ...]:
    """Those of `widths`, or without any, one that doubles at each stage."""
    if widths and len(widths) != stages:
        raise ZooError(f"widths has {len(widths)} numbers for {stages} stages. Give one for each.")
    return widths or tuple(first_width * 2**stage for stage in range(stages))


def drop_path_rates(last_rate: float, blocks: int) -> list[float]:
    """The rates of stochastic depth, which rise evenly from 0 at the first block to `last_rate` at the last."""
    return [last_rate * index / max(1, blocks - 1) for index in range(blocks)]

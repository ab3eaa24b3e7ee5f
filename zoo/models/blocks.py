"""The blocks that several families share."""

from collections.abc import Iterable
from typing import Literal

from attrs import evolve, frozen

from zoo.base.errors import ZooError
from zoo.graph.builder import Builder, Value
from zoo.graph.graph import Graph
from zoo.graph.ops import Attention, Function
from zoo.graph.values import Init

TRANSFORMER_INIT = Init("normal", 0.02)

OutputStride = Literal[8, 16, 32] | None  # the most by which a trunk shrinks the image
ANY_OUTPUT_STRIDE = {"takes_weights_of": (None, 8, 16, 32)}  # a field's metadata: weights may be trained with any


@frozen
class Step:
    """How a block moves over its map, once a stride beyond the output stride has become a dilation of all after it."""

    stride: int = 1
    dilation_before: int = 1  # up to the conv that has the stride, or would have had it
    dilation_after: int = 1

    @property
    def downsamples(self) -> bool:
        """Whether the block has a stride, or a dilation in place of one."""
        return self.stride > 1 or self.dilation_after > self.dilation_before


def plan_steps(strides: Iterable[int], stem_stride: int, output_stride: OutputStride) -> list[Step]:
    """The step of each block, from the stride that it was trained with (Chen et al., 2017)."""
    steps = []
    total_stride, dilation = stem_stride, 1
    for stride in strides:
        if dilation > 1 or (output_stride is not None and total_stride * stride > output_stride):
            steps.append(Step(1, dilation, dilation * stride))
            dilation *= stride
        else:
            steps.append(Step(stride, dilation, dilation))
            total_stride *= stride
    return steps


def finish_with_stages(g: Builder, logits: Value, stages: Iterable[Value]) -> Graph:
    """The Graph with each of these maps as a feature, even where dilation has given several the same stride."""
    return evolve(g.finish(logits, features=()), features=tuple(stage.name for stage in stages))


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


def attention(g: Builder, x: Value, heads: int) -> Value:
    """A transformer's self-attention."""
    y = g.dense("attn.qkv", x, 3 * x.channels, init=TRANSFORMER_INIT)
    y = g.apply(Attention(heads), y)
    return g.dense("attn.proj", y, x.channels, init=TRANSFORMER_INIT)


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

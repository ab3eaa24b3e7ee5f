"""The Vision Transformer (Dosovitskiy et al., 2020), under timm's names."""

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.values import UNIFORM, Init

INIT = Init("normal", 0.02)


@frozen
class Cfg:
    width: int = field(validator=within(1))
    heads: int = field(validator=within(1))
    depth: int = field(default=12, validator=within(1, 500))
    patch: int = field(default=16, validator=within(1))
    epsilon: float = 1e-6
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block

    def __attrs_post_init__(self) -> None:
        if self.width % self.heads:
            raise ZooError(f"width must be a multiple of heads, and {self.width} is none of {self.heads}.")


def mlp(g: Builder, x: Value, hidden: int) -> Value:
    with g.scope("mlp"):
        return g.dense("fc2", g.activation(g.dense("fc1", x, hidden, init=INIT), "gelu"), x.channels, init=INIT)


def block(g: Builder, cfg: Cfg, x: Value, drop_path: float) -> Value:
    y = g.dense("attn.qkv", g.layer_norm("norm1", x, cfg.epsilon), 3 * cfg.width, init=INIT)
    y = g.dense("attn.proj", g.apply(ops.Attention(cfg.heads), y), cfg.width, init=INIT)
    x = g.add(g.drop_path(y, drop_path), x)
    return g.add(g.drop_path(mlp(g, g.layer_norm("norm2", x, cfg.epsilon), 4 * cfg.width), drop_path), x)


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224)
    x = g.conv("patch_embed.proj", g.input, cfg.width, cfg.patch, cfg.patch, padding=0, bias=True, init=UNIFORM)
    x = g.apply(ops.ClassToken(Init("normal", 1e-6)), x, name="cls_token")
    x = g.apply(ops.Position(INIT), x, name="pos_embed")
    for index in range(cfg.depth):
        with g.scope(f"blocks.{index}"):
            x = block(g, cfg, x, cfg.drop_path * index / max(1, cfg.depth - 1))
    pooled = g.dropout(g.layer_norm("norm", g.apply(ops.FirstToken(), x), cfg.epsilon), cfg.dropout)
    preprocessing = Preprocessing(crop_fraction=0.9, interpolation="bicubic", mean=(0.5,), std=(0.5,))
    return ModelSpec(g.finish(g.dense("head", pooled, 1000, init=INIT), features=[x]), preprocessing=preprocessing)

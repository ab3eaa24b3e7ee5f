"""DINOv2 (Oquab et al., 2023), under timm's names: a ViT with layer scales, whose positions serve any input size."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value, pair
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.graph.values import ONES, UNIFORM, Init
from zoo.models.blocks import TRANSFORMER_INIT, attention, drop_path_rates, mlp

PREPROCESSING = Preprocessing(interpolation="bicubic", crop_rounding="down")
HEAD_INIT = Init("normal", 0.001)  # the embeddings are large, and a head on few examples keeps much of its start


@frozen
class Cfg:
    width: int = field(validator=within(1))
    heads: int = field(validator=within(1))
    depth: int = field(default=12, validator=within(1, 500))
    patch: int = field(default=14, validator=within(1))
    hidden: int | None = field(default=None, validator=within(1))  # of the MLP, where it is not 4 * width
    grid: int | tuple[int, int] = field(default=37, validator=within(1, 1024))  # the patches that have learnt positions
    antialias: bool = False  # in resampling those, as timm does
    pool: Literal["token", "token_and_mean"] = "token"  # the class token, or that beside the mean of the others
    epsilon: float = 1e-6
    dropout: float = 0.0
    drop_path: float = field(default=0.0, validator=within(0, 0.999))  # at the last block

    def __attrs_post_init__(self) -> None:
        if self.width % self.heads:
            raise ZooError(f"width must be a multiple of heads, and {self.width} is none of {self.heads}.")


def block(g: Builder, cfg: Cfg, x: Value, drop_path: float) -> Value:
    y = g.layer_norm("norm1", x, cfg.epsilon)
    y = attention(g, y, cfg.heads)
    y = g.apply(ops.TokenScale(ONES), y, name="ls1.gamma")
    y = g.drop_path(y, drop_path)
    x = g.add(y, x)

    y = g.layer_norm("norm2", x, cfg.epsilon)
    y = mlp(g, y, cfg.hidden or 4 * cfg.width)
    y = g.apply(ops.TokenScale(ONES), y, name="ls2.gamma")
    y = g.drop_path(y, drop_path)
    return g.add(y, x)


def pool(g: Builder, cfg: Cfg, patches: Value, x: Value) -> Value:
    if cfg.pool == "token":
        return g.layer_norm("norm", g.apply(ops.FirstToken(), x), cfg.epsilon)
    x = g.layer_norm("norm", x, cfg.epsilon)
    return g.concat(g.apply(ops.FirstToken(), x), g.global_pool(g.apply(ops.Grid(), patches, x)))


def describe(cfg: Cfg) -> ModelSpec:
    g = Builder(224)
    patches = g.conv("patch_embed.proj", g.input, cfg.width, cfg.patch, cfg.patch, padding=0, bias=True, init=UNIFORM)
    x = g.apply(ops.ClassToken(Init("normal", 1e-6)), patches, name="cls_token")  # [width, 1 + patches]
    x = g.apply(ops.GridPosition(TRANSFORMER_INIT, pair(cfg.grid), cfg.antialias), patches, x, name="pos_embed")

    for index, rate in enumerate(drop_path_rates(cfg.drop_path, cfg.depth)):
        with g.scope(f"blocks.{index}"):
            x = block(g, cfg, x, rate)
    features = [x]

    x = pool(g, cfg, patches, x)
    x = g.dropout(x, cfg.dropout)
    logits = g.dense("head", x, 1000, init=HEAD_INIT)
    return ModelSpec(g.finish(logits, features=features), preprocessing=PREPROCESSING)

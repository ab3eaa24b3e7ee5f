"""DETR (Carion et al., 2020, https://arxiv.org/abs/2005.12872), under transformers' names less their prefixes."""

from attrs import evolve, field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.builder import Builder, Value
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import QueryDetection
from zoo.graph.values import UNIFORM, Init

_COCO_IDS = 91  # its classes are COCO's ids from 0, of which 80 are in use
_EPSILON = 1e-5
_DECODER_NORM = "layernorm"


@frozen
class Cfg:
    backbone: ModelSpec  # a name, or a mapping of `name` and its fields; the registry hands over its feature maps
    width: int = field(default=256, validator=within(4))
    heads: int = field(default=8, validator=within(1))
    hidden: int = field(default=2048, validator=within(1))  # of the feed-forward blocks
    encoder_depth: int = field(default=6, validator=within(1, 100))
    decoder_depth: int = field(default=6, validator=within(1, 100))
    queries: int = field(default=100, validator=within(1))  # the most boxes of a picture
    activation: ops.Function = "relu"
    dropout: float = field(default=0.0, validator=within(0, 0.999))  # the paper has 0.1
    # Whether the decoder's last norm also follows each of its layers, as in transformers with `auxiliary_loss`.
    norm_each_layer: bool = False


def attention(g: Builder, cfg: Cfg, name: str, queries: Value, keys: Value, values: Value) -> Value:
    with g.scope(name):
        queries = g.dense("q_proj", queries, cfg.width)
        keys = g.dense("k_proj", keys, cfg.width)
        values = g.dense("v_proj", values, cfg.width)
        mixed = g.apply(ops.CrossAttention(cfg.heads), queries, keys, values)
        return g.dense("out_proj", mixed, cfg.width)


def add_and_norm(g: Builder, cfg: Cfg, name: str, x: Value, branch: Value) -> Value:
    return g.layer_norm(f"{name}_layer_norm", g.add(x, g.dropout(branch, cfg.dropout)), _EPSILON)


def self_attention(g: Builder, cfg: Cfg, x: Value, positions: Value) -> Value:
    placed = g.add(x, positions)
    return add_and_norm(g, cfg, "self_attn", x, attention(g, cfg, "self_attn", placed, placed, x))


def feed_forward(g: Builder, cfg: Cfg, x: Value) -> Value:
    y = g.activation(g.dense("fc1", x, cfg.hidden), cfg.activation)
    return add_and_norm(g, cfg, "final", x, g.dense("fc2", y, cfg.width))


def encoder(g: Builder, cfg: Cfg, x: Value, positions: Value) -> Value:
    for index in range(cfg.encoder_depth):
        with g.scope(f"layers.{index}"):
            x = feed_forward(g, cfg, self_attention(g, cfg, x, positions))
    return x


def decoder(g: Builder, cfg: Cfg, queries: Value, memory: Value, positions: Value) -> list[Value]:
    """The value of each layer, before the last norm."""
    keys = g.add(memory, positions)
    x = g.apply(ops.Binary("subtract"), queries, queries, name="zeros")
    outputs = []
    for index in range(cfg.decoder_depth):
        with g.scope(f"layers.{index}"):
            x = self_attention(g, cfg, x, queries)
            found = attention(g, cfg, "encoder_attn", g.add(x, queries), keys, memory)
            x = feed_forward(g, cfg, add_and_norm(g, cfg, "encoder_attn", x, found))
            outputs.append(x)
            if cfg.norm_each_layer:
                x = g.layer_norm(_DECODER_NORM, x, _EPSILON)
    return [*outputs[:-1], x]


def box_head(g: Builder, x: Value) -> Value:
    for index in range(2):
        x = g.relu(g.dense(f"layers.{index}", x, x.channels))
    return g.activation(g.dense("layers.2", x, 4), "sigmoid")


def share_decoder_norm(graph: Graph, owner: str) -> Graph:
    sharers = {
        name for name in graph.layers if name.endswith(f".{_DECODER_NORM}") and name.startswith("decoder.layers")
    }
    return evolve(
        graph, nodes=tuple(evolve(node, shares=owner) if node.name in sharers else node for node in graph.nodes)
    )


def describe(cfg: Cfg) -> ModelSpec:
    if cfg.width % 4 or cfg.width % cfg.heads:
        raise ZooError(f"width must be a multiple of 4 and of heads, which is {cfg.heads}, and {cfg.width} is not.")
    g = Builder(800)
    with g.scope("backbone"):
        features = g.include(cfg.backbone.graph, g.input)
    x = g.conv("input_projection", features[-1], cfg.width, 1, bias=True, init=UNIFORM)
    positions = g.apply(ops.ToTokens(), g.apply(ops.SinePositions(), x), name="positions")
    x = g.apply(ops.ToTokens(), x, name="tokens")  # [width, places]
    with g.scope("encoder"):
        memory = encoder(g, cfg, x, positions)

    queries = g.apply(ops.LearntTokens(Init("normal"), cfg.queries), memory, name="query_position_embeddings")
    with g.scope("decoder"):
        decoded = decoder(g, cfg, queries, memory, positions)
        x = g.layer_norm(_DECODER_NORM, decoded[-1], _EPSILON)  # [width, queries]
    logits = g.dense("class_labels_classifier", x, _COCO_IDS + 1)
    with g.scope("bbox_predictor"):
        boxes = box_head(g, x)

    graph = share_decoder_norm(g.finish(logits, boxes, features=features), x.name)
    graph = evolve(graph, heads=(logits.name,), output_names=("logits", "pred_boxes"))
    preprocessing = evolve(
        cfg.backbone.preprocessing, resize="keep_aspect", crop_fraction=1.0, interpolation="bilinear"
    )
    return ModelSpec(graph, QueryDetection(tuple(value.name for value in decoded)), preprocessing)

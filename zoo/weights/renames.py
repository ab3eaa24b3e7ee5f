"""From other projects' names for the layers of our families to ours. A name that no rule knows is kept."""

import re
from collections.abc import Callable

from zoo.graph.graph import Graph

Rename = Callable[[str, Graph], str]


def _table(*rules: tuple[str, str | Callable[..., str]]) -> Rename:
    """Each rule is a pattern and a name, or a function of the graph and the pattern's groups, numbers as such."""

    def rename(name: str, graph: Graph) -> str:
        for pattern, new in rules:
            if matched := re.fullmatch(pattern, name):
                groups = [int(group) if group.isdigit() else group for group in matched.groups()]
                return new if isinstance(new, str) else new(graph, *groups)
        return name

    return rename


def _in_block(graph: Graph, block: str, place: int | None, part: str) -> str:
    """A ResNet block's conv or batch norm number `place`, from 1; None is the shortcut."""
    is_conv = part.startswith("conv")
    if place is not None:
        return f"{block}.conv{place}" if is_conv else f"{block}.bn{place}"
    starts_with_pool = f"{block}.downsample.2" in graph.layers
    conv_index = 1 if starts_with_pool else 0
    return f"{block}.downsample.{conv_index if is_conv else conv_index + 1}"


def _in_stem(graph: Graph, place: int, part: str) -> str:
    """The stem's conv or batch norm number `place`, from 0."""
    if "conv1" in graph.layers:
        return f"{part}{place + 1}"
    if (place, part) == (2, "bn"):
        return "bn1"
    conv_index = 3 * place  # a deep stem counts conv, batch norm, activation
    return f"conv1.{conv_index + 1 if part == 'bn' else conv_index}"


def _nth_block(graph: Graph, index: int) -> str:
    blocks = [name.removesuffix(".conv1") for name in graph.layers if name.endswith(".conv1")]
    return blocks[index] if index < len(blocks) else f"blocks.{index}"


_STAGE = r"encoder\.stages\.(\d+)\.layers\.(\d+)"
TRANSFORMERS_RESNET = _table(
    (r"embedder\.embedder\.convolution", "conv1"),
    (r"embedder\.embedder\.normalization", "bn1"),
    (
        _STAGE + r"\.layer\.(\d)\.(\w+)",
        lambda graph, stage, block, index, part: _in_block(graph, f"layer{stage + 1}.{block}", index + 1, part),
    ),
    (
        _STAGE + r"\.shortcut\.(\w+)",
        lambda graph, stage, block, part: _in_block(graph, f"layer{stage + 1}.{block}", None, part),
    ),
    (r"classifier\.1", "fc"),
)
_IN_VIT_BLOCK = {
    "layernorm_before": "norm1", "attention.attention.query": "attn.qkv", "attention.output.dense": "attn.proj",
    "layernorm_after": "norm2", "intermediate.dense": "mlp.fc1", "output.dense": "mlp.fc2",
    "attention.q_proj": "attn.qkv", "attention.o_proj": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma", "layer_scale2.lambda1": "ls2.gamma",
}  # fmt: skip
TRANSFORMERS_VIT = _table(
    (r"embeddings\.cls_token", "cls_token"),
    (r"embeddings\.position_embeddings", "pos_embed"),
    (r"embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (
        r"(?:encoder\.layer|layers)\.(\d+)\.(.+)",
        lambda _, block, part: f"blocks.{block}.{_IN_VIT_BLOCK.get(part, part)}",
    ),
    (r"layernorm", "norm"),
    ("classifier", "head"),
)
_IN_DETR_LAYER = {
    "self_attn.o_proj": "self_attn.out_proj", "encoder_attn.o_proj": "encoder_attn.out_proj",
    "mlp.fc1": "fc1", "mlp.fc2": "fc2",
}  # fmt: skip
# Since its version 5, a state dict has no `conv_encoder`, and the names above. The ResNet is timm's, or its own.
TRANSFORMERS_DETR = _table(
    (
        r"model\.backbone\.(?:conv_encoder\.)?model\.(\D.*)",
        lambda graph, layer: f"backbone.{TRANSFORMERS_RESNET(layer, graph)}",
    ),
    (r"model\.(\w+\.layers\.\d+)\.(\D.*)", lambda _, layer, part: f"{layer}.{_IN_DETR_LAYER.get(part, part)}"),
    (r"model\.(\D.*)", lambda _, layer: layer),
)
PADDLECLAS_RESNET = _table(
    (r"stem\.(\d)\.(conv|bn)", _in_stem),
    (
        r"blocks\.(\d+)\.conv(\d)\.(conv|bn)",
        lambda graph, block, index, part: _in_block(graph, _nth_block(graph, block), index + 1, part),
    ),
    (
        r"blocks\.(\d+)\.short\.(conv|bn)",
        lambda graph, block, part: _in_block(graph, _nth_block(graph, block), None, part),
    ),
)
KERAS_RESNET = _table(
    (r"conv1_(conv|bn)", lambda _, part: f"{part}1"),
    (
        r"conv(\d)_block(\d+)_(\d)_(conv|bn)",
        lambda graph, stage, block, place, part: _in_block(graph, f"layer{stage - 1}.{block - 1}", place or None, part),
    ),
    ("predictions|probs", "fc"),
)
TIMM_VGG = _table(
    (r"pre_logits\.fc1", "classifier.0"), (r"pre_logits\.fc2", "classifier.3"), (r"head\.fc", "classifier.6")
)

_IN_CONVNEXT_BLOCK = {
    "dwconv": "conv_dw", "layernorm": "norm", "pwconv1": "mlp.fc1", "pwconv2": "mlp.fc2",
    "layer_scale_parameter": "gamma",
    "block.0": "conv_dw", "block.2": "norm", "block.3": "mlp.fc1", "block.5": "mlp.fc2", "layer_scale": "gamma",
}  # fmt: skip


def _in_convnext_block(_: Graph, stage: int, block: int, part: str) -> str:
    return f"stages.{stage}.blocks.{block}.{_IN_CONVNEXT_BLOCK.get(part, part)}"


TRANSFORMERS_CONVNEXT = _table(
    (r"embeddings\.patch_embeddings", "stem.0"),
    (r"embeddings\.layernorm", "stem.1"),
    (r"encoder\.stages\.(\d+)\.downsampling_layer\.(\d)", lambda _, stage, part: f"stages.{stage}.downsample.{part}"),
    (_STAGE + r"\.(\D.*)", _in_convnext_block),
    ("layernorm", "head.norm"),
    ("classifier", "head.fc"),
)
# After the stem, its `features` are a stage and a downsampling in turn.
TORCHVISION_CONVNEXT = _table(
    (r"features\.0\.(\d)", lambda _, part: f"stem.{part}"),
    (r"features\.(\d+)\.(\d)", lambda _, index, part: f"stages.{index // 2}.downsample.{part}"),
    (
        r"features\.(\d+)\.(\d+)\.(\D.*)",
        lambda graph, index, block, part: _in_convnext_block(graph, index // 2, block, part),
    ),
    (r"classifier\.0", "head.norm"),
    (r"classifier\.2", "head.fc"),
)
ORIGINAL_CONVNEXT = _table(
    (r"downsample_layers\.0\.(\d)", lambda _, part: f"stem.{part}"),
    (r"downsample_layers\.(\d+)\.(\d)", lambda _, stage, part: f"stages.{stage}.downsample.{part}"),
    (r"stages\.(\d+)\.(\d+)\.(\D.*)", _in_convnext_block),
    ("norm", "head.norm"),
    ("head", "head.fc"),
)

# Its published files have a dot that its model no longer has.
TORCHVISION_DENSENET = _table((r"(.*denselayer\d+\.(?:norm|conv))\.(\d)", lambda _, layer, place: f"{layer}{place}"))
_DENSENET_PARTS = {"_conv": "conv", "_batch_norm": "norm"}
PADDLE_DENSENET = _table(
    (r"conv1_func\.(_conv|_batch_norm)", lambda _, part: f"features.{_DENSENET_PARTS[part]}0"),
    (
        r"db_conv_(\d+)\.conv\d+_(\d+)\.bn_ac_func(\d)\.(_conv|_batch_norm)",
        lambda _, stage, layer, place, part: (
            f"features.denseblock{stage - 1}.denselayer{layer}.{_DENSENET_PARTS[part]}{place}"
        ),
    ),
    (
        r"tr_conv(\d+)_blk\.conv_ac_func\.(_conv|_batch_norm)",
        lambda _, stage, part: f"features.transition{stage - 1}.{_DENSENET_PARTS[part]}",
    ),
    ("batch_norm", "features.norm5"),
    ("out", "classifier"),
)

# The layers of a MobileNet come in pairs: a conv and its batch norm, or the two convs of a squeeze. A `part` is the
# first or the second of a pair, under any of these names. Pairs and blocks are counted from 0.
_FIRST_PARTS = (0, "fc1", "convolution", "conv", "conv1", "reduce")
_IN_STEM = ("conv_stem", "bn1")
_IN_HEAD = ("conv_head", "bn2")

Part = int | str


def _pick(pair: tuple[str, str], part: Part) -> str:
    first, second = pair
    return first if part in _FIRST_PARTS else second


def _trunk_layers(graph: Graph) -> list[str]:
    """As a classifier names them, in a model that stands on one too."""
    return [name.removeprefix("backbone.") for name in graph.layers]


def _mobile_blocks(graph: Graph) -> list[str]:
    scopes = (re.match(r"blocks\.\d+\.\d+", name) for name in _trunk_layers(graph))
    return list(dict.fromkeys(scope[0] for scope in scopes if scope))


def _pairs_of(graph: Graph, block: int | str) -> list[tuple[str, str]]:
    """Those of a block, given by its number or its scope. One past the last block is the head's conv."""
    if isinstance(block, int):
        scopes = _mobile_blocks(graph)
        if block >= len(scopes):
            return [_IN_HEAD]
        block = scopes[block]
    layers = [name for name in _trunk_layers(graph) if name.startswith(f"{block}.")]
    return list(zip(layers[::2], layers[1::2], strict=False))


def _in_pair(graph: Graph, block: int | str, pair: int, part: Part) -> str:
    pairs = _pairs_of(graph, block)
    return _pick(pairs[pair], part) if -len(pairs) <= pair < len(pairs) else f"block {block}, unit {pair}.{part}"


def _in_unit(graph: Graph, block: int, unit: str, part: Part) -> str:
    """The same where a block's pairs have names, and not numbers."""
    if unit in ("mid_se", "squeeze_excite"):
        return _in_pair(graph, block, -2, part)
    if unit in ("linear_conv", "reduce_1x1", "projection"):
        return _in_pair(graph, block, -1, part)
    is_depthwise = unit in ("bottleneck_conv", "conv_3x3", "depthwise_conv")
    depthwise_pair = next((i for i, (conv, _) in enumerate(_pairs_of(graph, block)) if conv.endswith("conv_dw")), 0)
    return _in_pair(graph, block, depthwise_pair if is_depthwise else depthwise_pair - 1, part)


def _in_v2_projection(graph: Graph, index: int, place: int) -> str:
    """Its conv and batch norm are numbered on from the block's other pairs."""
    other_pairs = len(_pairs_of(graph, index - 1)) - 1
    return _in_pair(graph, index - 1, -1, place - other_pairs)


_FEATURES_STEM = (r"features\.0\.(\d)", lambda _, part: _pick(_IN_STEM, part))
_FEATURES_LAST_CONV = (r"features\.(\d+)\.(\d)", lambda graph, index, part: _in_pair(graph, index - 1, 0, part))
_V3_CLASSIFIER = ((r"classifier\.0", "conv_head"), (r"classifier\.3", "classifier"))
TORCHVISION_MOBILENET_V2 = _table(
    _FEATURES_STEM,
    (r"features\.(\d+)\.conv\.(\d)\.(\d)", lambda graph, index, pair, part: _in_pair(graph, index - 1, pair, part)),
    (r"features\.(\d+)\.conv\.(\d)", _in_v2_projection),
    _FEATURES_LAST_CONV,
    (r"classifier\.1", "classifier"),
)
TORCHVISION_MOBILENET_V3 = _table(
    _FEATURES_STEM,
    (r"features\.(\d+)\.block\.(\d)\.(\w+)", lambda graph, index, pair, part: _in_pair(graph, index - 1, pair, part)),
    _FEATURES_LAST_CONV,
    *_V3_CLASSIFIER,
)
TORCHVISION_MOBILENET_SEGMENTER = _table(
    (r"backbone\.(\d+\..*)", lambda graph, layer: "backbone." + TORCHVISION_MOBILENET_V3(f"features.{layer}", graph)),
)
TORCHVISION_EFFICIENTNET = _table(
    _FEATURES_STEM,
    (
        r"features\.(\d+)\.(\d+)\.block\.(\d)\.(\w+)",
        lambda graph, stage, block, pair, part: _in_pair(graph, f"blocks.{stage - 1}.{block}", pair, part),
    ),
    (r"features\.\d+\.(\d)", lambda _, part: _pick(_IN_HEAD, part)),
    (r"classifier\.1", "classifier"),
)
PADDLE_MOBILENET_V3 = _table(
    (r"conv\.(\d)", lambda _, part: _pick(_IN_STEM, part)),
    (r"blocks\.(\d+)\.(\w+)\.(\w+)", _in_unit),
    (r"lastconv\.(\d)", lambda graph, part: _in_pair(graph, max(0, len(_mobile_blocks(graph)) - 1), 0, part)),
    *_V3_CLASSIFIER,
)
TRANSFORMERS_MOBILENET_V2 = _table(
    (r"conv_stem\.first_conv\.(\w+)", lambda _, part: _pick(_IN_STEM, part)),
    (r"conv_stem\.(\w+)\.(\w+)", lambda graph, unit, part: _in_unit(graph, 0, unit, part)),
    (r"layer\.(\d+)\.(\w+)\.(\w+)", lambda graph, index, unit, part: _in_unit(graph, index + 1, unit, part)),
    (r"conv_1x1\.(\w+)", lambda _, part: _pick(_IN_HEAD, part)),
)
TRANSFORMERS_EFFICIENTNET = _table(
    (r"embeddings\.(convolution|batchnorm)", lambda _, part: _pick(_IN_STEM, part)),
    (r"encoder\.blocks\.(\d+)\.(\w+)\.(?:[a-z]+_)?([a-z]+)", _in_unit),
    (r"encoder\.top_(conv|bn)", lambda _, part: _pick(_IN_HEAD, part)),
)

_LCNET_BLOCKS_BEFORE = {2: 0, 3: 1, 4: 3, 5: 5, 6: 11}  # by PaddleClas's stage; timm's are others
_LCNET_PAIRS = {"dw_conv": 0, "se": 1, "pw_conv": -1}


def _in_lcnet_block(graph: Graph, stage: int, index: int, unit: str, part: str) -> str:
    return _in_pair(graph, _LCNET_BLOCKS_BEFORE[stage] + index, _LCNET_PAIRS[unit], part)


PADDLECLAS_LCNET = _table(
    (r"conv1\.(conv|bn)", lambda _, part: _pick(_IN_STEM, part)),
    (r"blocks([2-6])\.(\d+)\.(dw_conv|se|pw_conv)\.(\w+)", _in_lcnet_block),
    ("last_conv", "conv_head"),
    ("fc", "classifier"),
)
PADDLECLAS_HGNET = _table(
    (r"(.+)\.aggregation_squeeze_conv\.(\w+)", lambda _, block, part: f"{block}.aggregation.0.{part}"),
    (r"(.+)\.aggregation_excitation_conv\.(\w+)", lambda _, block, part: f"{block}.aggregation.1.{part}"),
    ("last_conv", "head.last_conv.0"),
    ("lab", "head.last_conv.2"),
    ("fc", "head.fc"),
)

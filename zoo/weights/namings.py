"""The ways in which other projects name the layers of our families, and what each implies beyond the names."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from attrs import field, frozen

from zoo.base.arrays import Weights
from zoo.graph.graph import Graph
from zoo.graph.spec import Preprocessing


@frozen
class Naming:
    title: str
    marker: str  # matches the name of a tensor that only this naming has
    rename: Callable[[str, Graph], str] | None = None  # without it, they are ours, or go by order and shape
    cfg: dict[str, Any] = field(factory=dict)  # fields that the shapes do not show
    gains: dict[str, float] = field(factory=dict)  # for kernels, by the source's layer names
    preprocessing: Preprocessing | None = None
    refusal: str | None = None
    like: str | None = None  # a model that has the fields of `cfg`
    joined: tuple[str, ...] = ()  # layers side by side whose outputs are one layer of ours, named after the first


def _table(*rules: tuple[str, str | Callable[..., str]]) -> Callable[[str, Graph], str]:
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


_STAGE = r"(?:resnet\.)?encoder\.stages\.(\d+)\.layers\.(\d+)"
_TRANSFORMERS = _table(
    (r"(?:resnet\.)?embedder\.embedder\.convolution", "conv1"),
    (r"(?:resnet\.)?embedder\.embedder\.normalization", "bn1"),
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
}  # fmt: skip
_TRANSFORMERS_VIT = _table(
    (r"(?:vit\.)?embeddings\.cls_token", "cls_token"),
    (r"(?:vit\.)?embeddings\.position_embeddings", "pos_embed"),
    (r"(?:vit\.)?embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (
        r"(?:vit\.)?encoder\.layer\.(\d+)\.(.+)",
        lambda _, block, part: f"blocks.{block}.{_IN_VIT_BLOCK.get(part, part)}",
    ),
    (r"(?:vit\.)?layernorm", "norm"),
    ("classifier", "head"),
)
_PADDLECLAS = _table(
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
_KERAS = _table(
    (r"conv1_(conv|bn)", lambda _, part: f"{part}1"),
    (
        r"conv(\d)_block(\d+)_(\d)_(conv|bn)",
        lambda graph, stage, block, place, part: _in_block(graph, f"layer{stage - 1}.{block - 1}", place or None, part),
    ),
    ("predictions|probs", "fc"),
)
_TIMM_VGG = _table(
    (r"pre_logits\.fc1", "classifier.0"), (r"pre_logits\.fc2", "classifier.3"), (r"head\.fc", "classifier.6")
)
_CAFFE = Preprocessing(channel_order="bgr", scale=1.0, mean=(103.939, 116.779, 123.68), std=(1.0,))

# Paddle's models use dropout that scales in inference, which the gains move into the next kernel.
NAMINGS = (
    Naming("transformers' ResNet", r"(resnet\.)?embedder\.embedder\.convolution\.weight", _TRANSFORMERS),
    Naming(
        "transformers' ViT",
        r"(vit\.)?embeddings\.cls_token",
        _TRANSFORMERS_VIT,
        {"epsilon": 1e-12},
        preprocessing=Preprocessing("stretch", 1.0, mean=(0.5,), std=(0.5,)),
        joined=("query", "key", "value"),
        like="vit_base_patch16_224",
    ),
    Naming("timm's ViT with average pooling", r"fc_norm\.weight", refusal="ours reads the class token"),
    Naming("timm's VGG", r"pre_logits\.fc2\.weight", _TIMM_VGG),
    Naming("timm's Darknet", r".*conv_down\.bn\.num_batches_tracked", cfg={"slope": 0.01},
           preprocessing=Preprocessing(), like="darknet53"),
    Naming("PaddleClas's ResNet", r"blocks\.0\.short\.bn\._mean", _PADDLECLAS, {"project_first": True}),
    Naming("PaddleClas's ResNet", r"blocks\.0\.conv0\.bn\._mean", _PADDLECLAS),
    Naming("PaddleClas's VGG", r"conv_block_1\.conv1\.weight", gains={"fc2": 0.5, "fc3": 0.5}),
    Naming("PaddleClas's DarkNet", r"_basic_block_01\..*", cfg={"slope": 0.0}, preprocessing=Preprocessing(),
           like="darknet53"),
    Naming("Paddle's AlexNet", r"_fc6\.weight", gains={"_fc6": 0.5, "_fc7": 0.5}),
    Naming(
        "keras.applications' ResNet",
        r"conv2_block1_0_bn[/.]\w+",
        _KERAS,
        {"stride_on": "1x1", "epsilon": 1.001e-5},
        preprocessing=_CAFFE,
        like="resnet50",
    ),
    Naming("keras.applications' VGG", r"block5_conv3[/.]\w+", preprocessing=_CAFFE),
    Naming(
        "TF-Slim's ResNet",
        r".*/unit_1/bottleneck_v1/.*",
        refusal="it strides at the end of each stage, where every ResNet of ours strides at the start",
    ),
)  # fmt: skip
_WRAPPER = re.compile(r"((module|_orig_mod|_layers)\.)*")


def strip_wrappers(name: str) -> str:
    """Less what data-parallel and compiling wrappers put before a name."""
    return _WRAPPER.sub("", name, count=1)


def join(tensors: Weights, layers: tuple[str, ...]) -> Weights:
    """The tensors with those of `layers`, which lie side by side, concatenated under the name of the first."""
    first = f".{layers[0]}."
    joined = dict(tensors)
    for name, array in tensors.items():
        if first not in name or array.ndim == 0:
            continue
        siblings = [name.replace(first, f".{layer}.") for layer in layers[1:]]
        if all(sibling in tensors and tensors[sibling].shape == array.shape for sibling in siblings):
            joined[name] = np.concatenate([array, *map(joined.pop, siblings)])  # [layers * out, ...]
    return joined


def recognise(tensors: Iterable[str]) -> Naming | None:
    names = [strip_wrappers(name) for name in tensors]
    for naming in NAMINGS:
        marker = re.compile(naming.marker)
        if any(marker.fullmatch(name) for name in names):
            return naming
    return None

"""The ways in which other projects name the layers of our families, and what each implies beyond the names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Weights
from zoo.graph.spec import Preprocessing, crop_fraction_for
from zoo.weights import renames


@frozen
class Naming:
    title: str
    marker: str  # matches the name of a tensor that only this naming has
    rename: renames.Rename | None = None  # without it, they are ours, or go by order and shape
    cfg: dict[str, Any] = field(factory=dict)  # fields that the shapes do not show
    gains: dict[str, float] = field(factory=dict)  # for kernels, by the source's layer names
    preprocessing: Preprocessing | None = None
    refusal: str | None = None
    like: str | None = None  # a model that has the fields of `cfg`
    joined: tuple[str, ...] = ()  # layers side by side whose outputs are one layer of ours, named after the first
    second_marker: str = ".*"  # where it takes two tensors to tell
    training_only: str | None = None  # matches the tensors that serve only in training, such as a further loss's
    computes_as: str | None = None  # the model whose epsilons and dilations it needs, where a backbone has them


_CAFFE = Preprocessing(channel_order="bgr", scale=1.0, mean=(103.939, 116.779, 123.68), std=(1.0,))
_LARGE_EPSILON: dict[str, Any] = {"epsilon": 1e-3}
_PADDED_EVENLY: dict[str, Any] = {"same_padding": False}
_FROM_TENSORFLOW = _LARGE_EPSILON | {"same_padding": True}
_ON_MOBILENET = r"backbone\.1\.block\.0\.0\.weight"
_ASPP = r"classifier\.0\.project\.0\.weight"
_AUXILIARY_HEAD = r"(.*\.)?aux_classifier\..*"
_TRANSFORMERS_VIT = Naming(
    "transformers' ViT",
    r"embeddings\.cls_token",
    renames.TRANSFORMERS_VIT,
    {"epsilon": 1e-12},
    preprocessing=Preprocessing("stretch", 1.0, mean=(0.5,), std=(0.5,)),
    joined=("query", "key", "value"),
    like="vit_base_patch16_224",
)
_TRANSFORMERS_DINOV2 = Naming(
    "transformers' DINOv2",
    r"encoder\.layer\.0\.layer_scale1\.lambda1",
    renames.TRANSFORMERS_VIT,
    joined=("query", "key", "value"),
    training_only=r".*mask_token",
)

# Paddle's models use dropout that scales in inference, which the gains move into the next kernel.
NAMINGS = (
    Naming("torchvision's LR-ASPP", _ON_MOBILENET, renames.TORCHVISION_MOBILENET_SEGMENTER,
           second_marker=r"classifier\.low_classifier\.weight", computes_as="lraspp_mobilenet_v3_large"),
    Naming("torchvision's DeepLabV3 on MobileNetV3", _ON_MOBILENET, renames.TORCHVISION_MOBILENET_SEGMENTER,
           second_marker=_ASPP, training_only=_AUXILIARY_HEAD, computes_as="deeplabv3_mobilenet_v3_large"),
    Naming("torchvision's DeepLabV3", r"aux_classifier\.0\.weight", second_marker=_ASPP, training_only=_AUXILIARY_HEAD),
    Naming("transformers' DETR", r"model\.query_position_embeddings\.weight", renames.TRANSFORMERS_DETR),
    Naming("the original DETR", r"transformer\.decoder\.layers\.0\.multihead_attn\.in_proj_weight",
           refusal="we read DETR under transformers' names, so convert it for that library first"),
    Naming("transformers' ResNet", r"embedder\.embedder\.convolution\.weight", renames.TRANSFORMERS_RESNET),
    Naming("a ViT with registers", r"(embeddings\.)?register_tokens|reg_token", refusal="ours have none"),
    # Since its version 5, a state dict has other names than a saved folder.
    evolve(_TRANSFORMERS_DINOV2, marker=r"encoder\.layer\.0\.attention\.q_proj\.weight",
           joined=("q_proj", "k_proj", "v_proj")),
    _TRANSFORMERS_DINOV2,
    evolve(_TRANSFORMERS_VIT, marker=r"layers\.0\.attention\.q_proj\.weight", joined=("q_proj", "k_proj", "v_proj")),
    _TRANSFORMERS_VIT,
    Naming("transformers' ConvNeXt", r"encoder\.stages\.0\.layers\.0\.dwconv\.weight", renames.TRANSFORMERS_CONVNEXT,
           {"head_epsilon": 1e-12}, like="convnext_tiny"),
    Naming("transformers' MobileNetV2", r"conv_stem\.first_conv\.convolution\.weight",
           renames.TRANSFORMERS_MOBILENET_V2, _FROM_TENSORFLOW, preprocessing=Preprocessing(mean=(0.5,), std=(0.5,)),
           like="mobilenet_v2"),
    Naming("transformers' EfficientNet", r"encoder\.top_conv\.weight", renames.TRANSFORMERS_EFFICIENTNET,
           _FROM_TENSORFLOW, like="efficientnet_b0"),
    Naming("torchvision's or paddle.vision's MobileNetV2", r"features\.1\.conv\.0\.0\.weight",
           renames.TORCHVISION_MOBILENET_V2),
    Naming("torchvision's MobileNetV3", r"features\.1\.block\.0\.0\.weight", renames.TORCHVISION_MOBILENET_V3,
           _LARGE_EPSILON, like="mobilenet_v3_small"),
    Naming("paddle.vision's MobileNetV3", r"blocks\.0\.bottleneck_conv\.0\.weight", renames.PADDLE_MOBILENET_V3,
           _LARGE_EPSILON, like="mobilenet_v3_small"),
    # V2 has no squeeze in its first block, and from B5 on there are three blocks in the first stage.
    Naming("torchvision's EfficientNet B5 to B7", r"features\.1\.2\.block\.1\.fc1\.weight",
           renames.TORCHVISION_EFFICIENTNET, _LARGE_EPSILON | _PADDED_EVENLY, like="efficientnet_b0"),
    Naming("torchvision's EfficientNet", r"features\.1\.0\.block\.1\.fc1\.weight", renames.TORCHVISION_EFFICIENTNET,
           {"epsilon": 1e-5} | _PADDED_EVENLY, like="efficientnet_b0"),
    Naming("torchvision's EfficientNetV2", r"features\.1\.0\.block\.0\.1\.running_var",
           renames.TORCHVISION_EFFICIENTNET, _LARGE_EPSILON | _PADDED_EVENLY, like="tf_efficientnetv2_s"),
    Naming("torchvision's ConvNeXt", r"features\.1\.0\.layer_scale", renames.TORCHVISION_CONVNEXT),
    Naming("the original ConvNeXt", r"stages\.0\.0\.dwconv\.weight", renames.ORIGINAL_CONVNEXT),
    Naming("torchvision's DenseNet", r"features\.denseblock1\.denselayer1\.norm\.1\.weight",
           renames.TORCHVISION_DENSENET),
    Naming("paddle.vision's DenseNet", r"conv1_func\._conv\.weight", renames.PADDLE_DENSENET),
    Naming("timm's ViT with average pooling", r"fc_norm\.weight", refusal="ours reads the class token"),
    Naming("the original DINOv2", "mask_token", training_only=r".*mask_token"),
    Naming("timm's VGG", r"pre_logits\.fc2\.weight", renames.TIMM_VGG),
    Naming("timm's Darknet", r".*conv_down\.bn\.num_batches_tracked", cfg={"slope": 0.01},
           preprocessing=Preprocessing(), like="darknet53"),
    Naming("PaddleClas's ResNet", r"blocks\.0\.short\.bn\._mean", renames.PADDLECLAS_RESNET, {"project_first": True}),
    Naming("PaddleClas's ResNet", r"blocks\.0\.conv0\.bn\._mean", renames.PADDLECLAS_RESNET),
    Naming("PaddleClas's PP-LCNet", r"blocks2\.0\.dw_conv\.conv\.weight", renames.PADDLECLAS_LCNET, gains={"fc": 0.8},
           preprocessing=Preprocessing(antialias=False, crop_rounding="paddle")),
    Naming("PaddleClas's PP-HGNetV2", r"stages\.0\.blocks\.0\.aggregation_squeeze_conv\.conv\.weight",
           renames.PADDLECLAS_HGNET,
           preprocessing=Preprocessing("crop", crop_fraction_for(224, 236), "bicubic", crop_rounding="paddle")),
    Naming("PaddleClas's VGG", r"conv_block_1\.conv1\.weight", gains={"fc2": 0.5, "fc3": 0.5}),
    Naming("PaddleClas's DarkNet", r"_basic_block_01\..*", cfg={"slope": 0.0}, preprocessing=Preprocessing(),
           like="darknet53"),
    Naming("Paddle's AlexNet", r"_fc6\.weight", gains={"_fc6": 0.5, "_fc7": 0.5}),
    Naming(
        "keras.applications' ResNet",
        r"conv2_block1_0_bn[/.]\w+",
        renames.KERAS_RESNET,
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
_MOST_OUTER_MODULES = 3


def strip_wrappers(name: str) -> str:
    """Less what data-parallel and compiling wrappers put before a name."""
    return _WRAPPER.sub("", name, count=1)


def strip_outer_modules(names: Iterable[str]) -> Iterator[list[str]]:
    """The names less their wrappers, and then less one outer module after another.

    A model that was saved inside another module, as Lightning does, has that module's attribute before its names.
    """
    inner = [strip_wrappers(name) for name in names]
    yield inner
    for _ in range(_MOST_OUTER_MODULES):
        modules = Counter(name.partition(".")[0] for name in inner)
        commonest = max(modules, key=modules.__getitem__, default="")
        inner = [strip_wrappers(name.removeprefix(f"{commonest}.")) for name in inner]
        yield inner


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
    for names in strip_outer_modules(tensors):
        for naming in NAMINGS:
            if all(any(map(re.compile(marker).fullmatch, names)) for marker in (naming.marker, naming.second_marker)):
                return naming
    return None

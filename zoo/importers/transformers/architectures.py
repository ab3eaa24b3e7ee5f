"""Each of transformers' model types that we have, as the fields of a family of ours.

A record has the keys that bear on inference, with transformers' defaults, since it may leave those out of a file.
"""

import re
from typing import Any, ClassVar

from attrs import field, fields_dict, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, structure, within
from zoo.graph import ops
from zoo.graph.builder import pair
from zoo.graph.graph import Graph
from zoo.models.mobilenet import round_width

Fields = dict[str, Any]

BARE = "Model"  # ends the name of a class without a head

_ACTIVATIONS = {
    "relu": "relu", "relu6": "relu6", "gelu": "gelu", "silu": "silu", "swish": "silu", "hardswish": "hard_swish"
}  # fmt: skip
_SCALE = within(0.01, 100)


class Inexact(ZooError):
    """A sound config, of something that we do not compute. The message is a sentence that gives the cause."""


@frozen
class Architecture:
    MODELS: ClassVar[tuple[str, ...]]  # ours, of which the nearest lends its name
    PROCESSOR: ClassVar[str]  # where the processor's file names none
    HEAD: ClassVar[str] = "ForImageClassification"  # ends the name of its class with the head that we have
    OPENS_BARE: ClassVar[bool] = True  # whether we have its class without a head too

    num_channels: int = 3
    image_size: int | tuple[int, int] | None = None

    def fields(self) -> Fields:
        """Those of our family. Raises Inexact."""
        raise NotImplementedError

    def check_graph(self, graph: Graph) -> None:
        """Raise Inexact for a difference that depends on the input's size."""

    def _require_defaults(self, *keys: str) -> None:
        for key in keys:
            value, default = getattr(self, key), fields_dict(type(self))[key].default
            if value != default:
                raise Inexact(f"its {key} is {value!r:.60}, and ours can only be {default!r}.")


def keys_of(cls: type, data: dict[str, Any]) -> dict[str, Any]:
    """The entries of a config that are set, and that this record has."""
    return {key: data[key] for key in fields_dict(cls) if data.get(key) is not None}


def _activation(name: str, key: str = "hidden_act") -> str:
    if name not in _ACTIVATIONS:
        raise Inexact(f"its {key} is {name!r:.60}, and ours is one of {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _square_patch(size: int | tuple[int, int]) -> int:
    height, width = pair(size)
    if height != width:
        raise Inexact(f"its patch_size is {size}, and our patches are square.")
    return height


@frozen
class ResNet(Architecture):
    MODELS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
    PROCESSOR = "ConvNext"

    embedding_size: int = 64
    hidden_sizes: tuple[int, ...] = (256, 512, 1024, 2048)
    depths: tuple[int, ...] = (3, 4, 6, 3)
    layer_type: str = "bottleneck"
    hidden_act: str = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False

    def fields(self) -> Fields:
        self._require_defaults("hidden_act", "downsample_in_first_stage")
        expansion = 4 if self.layer_type == "bottleneck" else 1
        if any(size % expansion for size in self.hidden_sizes):
            raise Inexact(f"its hidden_sizes are {self.hidden_sizes}, and those of our bottlenecks are multiples of 4.")
        return {
            "block": self.layer_type,
            "stages": list(self.depths),
            "width": self.embedding_size,
            "widths": [size // expansion for size in self.hidden_sizes],
            "stride_on": "1x1" if self.downsample_in_bottleneck else "3x3",
        }


@frozen
class ViT(Architecture):
    MODELS = ("vit_base_patch16_224", "vit_small_patch16_224", "vit_tiny_patch16_224", "vit_large_patch16_224")
    PROCESSOR = "ViT"

    image_size: int | tuple[int, int] = 224
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    patch_size: int | tuple[int, int] = 16

    def fields(self) -> Fields:
        self._require_defaults("hidden_act")
        return {
            "width": self.hidden_size,
            "heads": self.num_attention_heads,
            "depth": self.num_hidden_layers,
            "patch": _square_patch(self.patch_size),
            "hidden": self.intermediate_size,
            "epsilon": self.layer_norm_eps,
        }

    def check_graph(self, graph: Graph) -> None:
        size = graph.input_shape[1:]
        if size != pair(self.image_size):
            raise Inexact(f"its processor makes pictures of {size}, but its image_size is {self.image_size}.")


@frozen
class Dinov2(Architecture):
    MODELS = ("dinov2_base", "dinov2_small", "dinov2_large")
    PROCESSOR = "Bit"

    architectures: tuple[str, ...] = ()
    image_size: int | tuple[int, int] = 224  # at which the positions were learnt
    hidden_size: int = field(default=768, validator=within(1, 2**20))
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = field(default=4.0, validator=_SCALE)
    hidden_act: str = "gelu"
    use_swiglu_ffn: bool = False
    layer_norm_eps: float = 1e-6
    patch_size: int | tuple[int, int] = field(default=14, validator=within(1))

    def fields(self) -> Fields:
        self._require_defaults("hidden_act", "use_swiglu_ffn")
        patch = _square_patch(self.patch_size)
        is_bare = bool(self.architectures) and self.architectures[0].endswith(BARE)
        return {
            "width": self.hidden_size,
            "heads": self.num_attention_heads,
            "depth": self.num_hidden_layers,
            "patch": patch,
            "hidden": int(self.hidden_size * self.mlp_ratio),
            "grid": [side // patch for side in pair(self.image_size)],
            "pool": "token" if is_bare else "token_and_mean",
            "epsilon": self.layer_norm_eps,
        }


@frozen
class ConvNeXt(Architecture):
    MODELS = ("convnext_tiny", "convnext_small", "convnext_base", "convnext_large")
    PROCESSOR = "ConvNext"

    patch_size: int | tuple[int, int] = 4
    num_stages: int = 4
    hidden_sizes: tuple[int, ...] = field(default=(96, 192, 384, 768), validator=not_empty)
    depths: tuple[int, ...] = (3, 3, 9, 3)
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12  # of the last norm alone
    layer_scale_init_value: float = 1e-6

    def fields(self) -> Fields:
        self._require_defaults("hidden_act", "patch_size")
        if self.layer_scale_init_value <= 0:
            raise Inexact("its layer_scale_init_value of 0 leaves out the layer scales, which ours has.")
        return {
            "stages": list(self.depths[: self.num_stages]),
            "width": self.hidden_sizes[0],
            "widths": list(self.hidden_sizes[: self.num_stages]),
            "head_epsilon": self.layer_norm_eps,
        }


@frozen
class MobileNetV2(Architecture):
    MODELS = ("mobilenet_v2",)
    PROCESSOR = "MobileNetV2"
    # The width, repeats and stride of each stage after the first.
    STAGES: ClassVar = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))

    depth_multiplier: float = field(default=1.0, validator=_SCALE)
    depth_divisible_by: int = 8
    min_depth: int = 8
    expand_ratio: float = 6.0
    output_stride: int = 32
    first_layer_is_expansion: bool = True
    finegrained_output: bool = True
    hidden_act: str = "relu6"
    tf_padding: bool = True
    layer_norm_eps: float = 1e-3

    def fields(self) -> Fields:
        self._require_defaults("depth_divisible_by", "min_depth", "output_stride", "first_layer_is_expansion")
        stages: list[list[Fields]] = [[{"width": self._scale(16), "expand": 1, "shortcut": False}]]
        for width, repeats, stride in self.STAGES:
            block = {"width": self._scale(width), "repeats": repeats, "stride": stride, "expand": self.expand_ratio}
            stages.append([block])
        keeps_head = self.finegrained_output and self.depth_multiplier < 1
        return {
            "activation": _activation(self.hidden_act),
            "stages": stages,
            "stem_width": self._scale(32),
            "head_width": 1280 if keeps_head else self._scale(1280),
            "same_padding": self.tf_padding,
            "epsilon": self.layer_norm_eps,
        }

    def _scale(self, width: int) -> int:
        return round_width(round(width * self.depth_multiplier))


@frozen
class EfficientNet(Architecture):
    MODELS = tuple(f"tf_efficientnet_b{index}" for index in range(8))
    PROCESSOR = "EfficientNet"

    width_coefficient: float = field(default=2.0, validator=_SCALE)
    depth_coefficient: float = field(default=3.1, validator=_SCALE)
    depth_divisor: int = 8
    kernel_sizes: tuple[int, ...] = (3, 3, 5, 3, 5, 5, 3)
    out_channels: tuple[int, ...] = (16, 24, 40, 80, 112, 192, 320)
    strides: tuple[int, ...] = (1, 2, 2, 2, 1, 2, 1)
    num_block_repeats: tuple[int, ...] = (1, 2, 2, 3, 3, 4, 1)
    expand_ratios: tuple[int, ...] = (1, 6, 6, 6, 6, 6, 6)
    depthwise_padding: tuple[int, ...] = ()  # the blocks that pad both sides alike at stride 2
    squeeze_expansion_ratio: float = 0.25
    hidden_act: str = "swish"
    hidden_dim: int = 2560
    pooling_type: str = "mean"
    batch_norm_eps: float = 1e-3

    def fields(self) -> Fields:
        self._require_defaults("depth_divisor", "squeeze_expansion_ratio", "pooling_type")
        columns = (self.out_channels, self.num_block_repeats, self.kernel_sizes, self.strides, self.expand_ratios)
        stages = []
        for width, repeats, kernel, stride, expand in zip(*columns, strict=False):
            block = {"width": width, "repeats": repeats, "kernel": kernel, "stride": stride, "expand": expand}
            stages.append([block | {"squeeze": True, "shortcut": False}])
        return {
            "activation": _activation(self.hidden_act),
            "stages": stages,
            "width_scale": self.width_coefficient,
            "depth_scale": self.depth_coefficient,
            "head_width": 1280 if self.width_coefficient >= 1 else self.hidden_dim,
            "same_padding": True,
            "epsilon": self.batch_norm_eps,
        }

    def check_graph(self, graph: Graph) -> None:
        """Its padding is fixed, and equals SAME only where the config was made for this input size."""
        depthwise = [name for name in graph.layers if name.endswith("conv_dw")]
        padded_evenly = {name for index, name in enumerate(depthwise) if index in self.depthwise_padding}
        for name in ("conv_stem", *depthwise):
            conv = graph[name].op
            assert isinstance(conv, ops.Conv)
            after = conv.kernel[0] // 2
            before = after if name in padded_evenly or conv.stride == (1, 1) else after - 1
            if conv.sides(*graph.input_type(name).shape[1:]) != (before, after, before, after):
                size = graph.input_shape[1:]
                raise Inexact(f"for an input of {size}, its depthwise_padding is not TensorFlow's SAME at {name}.")


@frozen
class Detr(Architecture):
    MODELS = ("detr_resnet50", "detr_resnet101")
    PROCESSOR = "Detr"
    HEAD = "ForObjectDetection"
    OPENS_BARE = False
    TIMM_BACKBONES: ClassVar = re.compile(r"resnet(18|34|50|101)d?|resnet152|resnext50_32x4d|wide_resnet(50|101)_2")

    backbone: str = "resnet50"
    use_timm_backbone: bool = True
    backbone_kwargs: dict[str, Any] = field(factory=dict)
    backbone_config: dict[str, Any] | None = None  # where there is one, it takes the place of the three above
    dilation: bool = False
    d_model: int = 256
    num_queries: int = 100
    encoder_layers: int = 6
    decoder_layers: int = 6
    encoder_ffn_dim: int = 2048
    decoder_ffn_dim: int = 2048
    encoder_attention_heads: int = 8
    decoder_attention_heads: int = 8
    activation_function: str = "relu"
    position_embedding_type: str = "sine"
    auxiliary_loss: bool = False

    def fields(self) -> Fields:
        self._require_defaults("position_embedding_type")
        if (self.encoder_ffn_dim, self.encoder_attention_heads) != (self.decoder_ffn_dim, self.decoder_attention_heads):
            raise Inexact("its encoder and its decoder differ in ffn_dim or attention_heads, and ours do not.")
        return {
            "backbone": self._backbone(),
            "width": self.d_model,
            "heads": self.encoder_attention_heads,
            "hidden": self.encoder_ffn_dim,
            "encoder_depth": self.encoder_layers,
            "decoder_depth": self.decoder_layers,
            "queries": self.num_queries,
            "activation": _activation(self.activation_function, "activation_function"),
            "norm_each_layer": self.auxiliary_loss,
        }

    def _backbone(self) -> str | Fields:
        config = self.backbone_config
        if config is None and not self.use_timm_backbone:
            raise Inexact(f"its backbone is {self.backbone!r:.80}, and it has no backbone_config that describes that.")
        if config is None:
            return self._timm_backbone(
                self.backbone, {"output_stride": 16 if self.dilation else None} | self.backbone_kwargs
            )
        if config.get("model_type") == "timm_backbone":
            return self._timm_backbone(str(config.get("backbone")), config)
        if config.get("model_type") != "resnet":
            raise Inexact(f"its backbone's model_type is {config.get('model_type')!r:.80}, and ours is a ResNet.")
        return {"name": "resnet50"} | structure(keys_of(ResNet, config), ResNet, "its backbone_config").fields()

    def _timm_backbone(self, name: str, options: dict[str, Any]) -> str | Fields:
        name, _, _ = name.partition(".")  # less the tag of the weights that it started from
        if not self.TIMM_BACKBONES.fullmatch(name):
            raise Inexact(f"its backbone is timm's {name!r:.80}, and ours is a ResNet, such as resnet50.")
        stride = options.get("output_stride")
        return {"name": name, "output_stride": stride} if stride else name


BY_MODEL_TYPE: dict[str, type[Architecture]] = {
    "resnet": ResNet,
    "vit": ViT,
    "dinov2": Dinov2,
    "convnext": ConvNeXt,
    "mobilenet_v2": MobileNetV2,
    "efficientnet": EfficientNet,
    "detr": Detr,
}

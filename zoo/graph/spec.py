"""The ModelSpec: frozen data that says all about a model but its weights."""

import math
from statistics import fmean
from typing import Literal

from attrs import evolve, field, frozen

from zoo.base.arrays import DataFormat
from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.base.tables import format_table
from zoo.base.versions import added_field
from zoo.graph import marks
from zoo.graph.graph import Graph
from zoo.graph.task_records import BinaryClassification, Classification, TaskRecord

NEWEST_VERSION = 2  # of a stored ModelSpec. A file is written with the lowest that can hold it.
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_ONE_NUMBER = ((1,), (1, 1, 1))  # as a vector or a map
_USUAL_LONGEST_SIDE = 1333 / 800

Resize = Literal["crop", "stretch", "letterbox", "keep_aspect"]
Default = Literal["input_size", "preprocessing", "labels"]


@frozen
class Preprocessing:
    """How a picture becomes an input: resize it, order its channels, then take (pixel * scale - mean) / std.

    Args:
        resize: "crop" scales the picture until it covers input size / `crop_fraction`, and takes the centre.
            "stretch" ignores its aspect. "letterbox" scales it until it fits, and puts it on grey.
            "keep_aspect" scales its shorter side to the input size, so that inputs differ in size, as DETR's do. For
            an input size that is not square, it becomes "stretch".
        crop_fraction: The share of each side that "crop" keeps, from 0.1 to 1.
        interpolation: "nearest", "bilinear" or "bicubic".
        channel_order: "rgb" or "bgr".
        scale: The factor for pixels from 0 to 255.
        mean: One number for all channels, or one for each, in the model's channel order.
        std: Likewise.
        antialias: Whether shrinking averages pixels, as in Pillow. Without it, they are sampled as by OpenCV.
        crop_rounding: Where "crop" starts if the centre falls on half a pixel: at the "even" pixel, as in timm and
            torchvision, or rounded "down", as in transformers. "paddle" rounds it down too, and rounds the resized
            picture's longer side to the nearest pixel, as PaddleClas does.
        letterbox_align: Where "letterbox" puts the picture: in the "centre", or at the "top_left", as YOLOX does. There
            its size is rounded down.
        letterbox_grey: The pixel value around it.
        longest_side: The most that "keep_aspect" makes of the longer side, as a multiple of the input size. A picture
            that would exceed it is scaled less. The default is DETR's, 1333 / 800.

    Raises:
        ZooError: If a number is out of range.

    Example:
        >>> zoo.Preprocessing(resize="stretch", mean=(0.5,), std=(0.5,)).scale * 255
        1.0
    """

    resize: Resize = "crop"
    crop_fraction: float = field(default=0.875, validator=within(0.1, 1))
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bilinear"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    scale: float = 1 / 255
    mean: tuple[float, ...] = field(default=IMAGENET_MEAN, validator=not_empty)
    std: tuple[float, ...] = field(default=IMAGENET_STD, validator=[not_empty, within(1e-12)])
    antialias: bool = True
    crop_rounding: Literal["even", "down", "paddle"] = added_field(version=2, default="even")
    letterbox_align: Literal["centre", "top_left"] = added_field(version=2, default="centre")
    letterbox_grey: int = added_field(version=2, default=128, validator=within(0, 255))
    longest_side: float | None = added_field(version=2, default=None, validator=within(1, 32))

    def __attrs_post_init__(self) -> None:
        if self.resize == "keep_aspect" and self.longest_side is None:  # which also makes a file of it version 2
            object.__setattr__(self, "longest_side", _USUAL_LONGEST_SIDE)

    def fits(self, channels: int) -> bool:
        return {len(self.mean), len(self.std)} <= {1, channels}

    def for_channels(self, count: int) -> "Preprocessing":
        """Itself where it fits, or else with the average mean and std for every channel."""
        return self if self.fits(count) else evolve(self, mean=(fmean(self.mean),), std=(fmean(self.std),))


def without_scaling(preprocessing: Preprocessing) -> Preprocessing:
    """Its resizing alone, which leaves RGB pixels from 0 to 255."""
    return evolve(preprocessing, channel_order="rgb", scale=1.0, mean=(0.0,), std=(1.0,))


def crop_fraction_for(crop: int, resized: int) -> float:
    """The fraction from which a Preprocessing gets back `resized`, though it rounds down."""
    fraction = crop / resized
    return fraction if math.floor(crop / fraction) == resized else math.nextafter(fraction, 0)


# What an imported model gets when its file says nothing. Keras's own loader of pictures does the same.
UNSCALED = Preprocessing("stretch", 1.0, scale=1.0, mean=(0.0,), std=(1.0,), antialias=False)


@frozen
class FeatureInfo:
    """A feature map: the layer that makes it, its channels and its stride.

    The stride is how many of the image's rows one row stands for; None if the map does not follow the image's size.
    """

    layer: str
    channels: int
    stride: float | None


@frozen
class ModelSpec:
    """A model less its weights. `zoo.describe` gives one, and a family of your own returns one.

    Args:
        graph: The layers, from `Builder.finish`.
        task: What the outputs mean. The default is one logit a class.
        preprocessing: How a picture becomes the input.
        labels: A name for each class or output, or none.
        label_ids: An id for each, such as ImageNet's synsets, or none.
        name: The model's name in messages and files.
        defaults: Which of "input_size", "preprocessing" and "labels" an imported model's source did not state.

    Raises:
        ZooError: If the labels, the preprocessing or the task do not fit the graph.

    Example:
        >>> g = zoo.Builder(input_size=32)
        >>> spec = zoo.ModelSpec(g.finish(g.dense("fc", g.global_pool(g.input), 2)), labels=("cat", "dog"))
        >>> spec.num_classes, spec.num_params
        (2, 8)
    """

    graph: Graph
    task: TaskRecord = field(default=Classification())
    preprocessing: Preprocessing = Preprocessing()
    labels: tuple[str, ...] = field(default=(), repr=False)
    label_ids: tuple[str, ...] = field(default=(), repr=False)
    name: str = "model"
    defaults: tuple[Default, ...] = added_field(version=2, default=())

    def __attrs_post_init__(self) -> None:
        self._read_one_score_as_two_classes()
        if self.labels:
            object.__setattr__(self, "defaults", self._defaults_but("labels"))
        self.task.check_graph(self.graph, self.name)
        if self.task.NEEDS_WHOLE_PICTURE and self.preprocessing.resize == "crop":
            raise ZooError(f"{self.name} must see the whole picture. Choose the resize stretch or letterbox.")
        if keeps_aspect(self):
            self._settle_aspect()
        for labels in (self.labels, self.label_ids):
            if labels and len(labels) != self.num_classes:
                raise ZooError(
                    f"{self.name} has {self.num_classes} classes but {len(labels)} labels. Give one for each."
                )
        if not self.preprocessing.fits(self.in_channels):
            raise ZooError(f"mean and std need one number, or one for each of the {self.in_channels} input channels.")

    def _settle_aspect(self) -> None:
        if not self.task.TAKES_MIXED_SIZES:
            raise ZooError(
                f"{self.name} needs inputs of one size, so its resize cannot be keep_aspect. Choose stretch."
            )
        height, width = self.input_size
        if height != width or self.graph.fixed_size:
            object.__setattr__(self, "preprocessing", evolve(self.preprocessing, resize="stretch"))

    def _read_one_score_as_two_classes(self) -> None:
        """Files of version 1 have no record for this, and at most the second class's label."""
        has_one_score = isinstance(self.task, Classification) and self.graph.output_types[0].shape in _ONE_NUMBER
        if has_one_score and (self.graph.link_function() == "sigmoid" or len(self.labels) == 2):
            object.__setattr__(self, "task", BinaryClassification())
        if isinstance(self.task, BinaryClassification):
            for name in ("labels", "label_ids"):
                if len(given := getattr(self, name)) == 1:
                    object.__setattr__(self, name, (f"not {given[0]}", given[0]))

    def _defaults_but(self, subject: Default) -> tuple[Default, ...]:
        return tuple(default for default in self.defaults if default != subject)

    @property
    def in_channels(self) -> int:
        """The channels of the input."""
        return self.graph.input_shape[0]

    @property
    def input_size(self) -> tuple[int, int]:
        """The height and width that a picture is resized to. Under "keep_aspect", those of a square picture."""
        return self.graph.input_shape[1:]

    @property
    def num_classes(self) -> int:
        """The classes, or a regressor's outputs. 0 for embeddings and feature maps."""
        if not self.task.HAS_HEAD:
            return 0
        return self.task.count_classes(self.graph)

    @property
    def num_params(self) -> int:
        """The trainable parameters, which leave out batch-norm statistics."""
        return sum(param.size for param in self.graph.params.values() if param.trainable)

    @property
    def macs(self) -> int:
        """The multiply-accumulates of the convs, dense layers and attention for one image."""
        return sum(self.graph.macs(node.name) for node in self.graph.nodes)

    @property
    def returns_list(self) -> bool:
        """Whether the model returns a list of outputs rather than one tensor."""
        return len(self.graph.outputs) > 1 or self.task.RETURNS_LIST

    @property
    def output_names(self) -> tuple[str, ...]:
        """The graph's own, or else `output`, or for a list `output_0`, `output_1` and so on."""
        if self.graph.output_names:
            return self.graph.output_names
        if not self.returns_list:
            return ("output",)
        return tuple(f"output_{index}" for index in range(len(self.graph.outputs)))

    @property
    def feature_info(self) -> tuple[FeatureInfo, ...]:
        """The `layer`, `channels` and `stride` of each map that `out_indices` numbers.

        For a model that was made with `features_only`, these are its outputs.
        """
        return tuple(_feature_info(self.graph, layer) for layer in marks.feature_levels(self.graph))

    def label(self, index: int) -> str:
        return self.labels[index] if self.labels else str(index)

    def summary(self) -> str:
        """A table of the layers, with their output shapes (channels first), parameters and cost.

        Returns:
            The table as text, under a line with the model's name and input.

        Example:
            >>> zoo.describe("resnet18").summary().splitlines()[0]
            'resnet18, input 3x224x224'
        """
        graph = self.graph
        rows = []
        for node in graph.nodes:
            num_params = sum(param.size for param in graph.layers.get(node.name, {}).values() if param.trainable)
            shape = "x".join(map(str, graph.shapes[node.name]))
            rows.append((node.name, type(node.op).__name__, shape, f"{num_params:,}", f"{graph.macs(node.name):,}"))
        rows.append(("total", "", "", f"{self.num_params:,}", f"{self.macs:,}"))
        table = format_table(("layer", "op", "output", "parameters", "MACs"), rows, right=("parameters", "MACs"))
        return "\n".join([f"{self.name}, input {'x'.join(map(str, graph.input_shape))}", *table])


def _feature_info(graph: Graph, layer: str) -> FeatureInfo:
    value = graph.types[layer]
    stride = graph.strides.get(graph.patches(layer) if value.kind == "tokens" else layer)
    return FeatureInfo(layer, value.channels, int(stride) if stride and stride.is_integer() else stride)


def keeps_aspect(spec: ModelSpec) -> bool:
    """Whether each picture's input has a size of its own."""
    return spec.preprocessing.resize == "keep_aspect"


def at_one_size(spec: ModelSpec) -> ModelSpec:
    """A model that keeps the aspect stretches in its place. Any other stays as it is."""
    return evolve(spec, preprocessing=evolve(spec.preprocessing, resize="stretch")) if keeps_aspect(spec) else spec


def as_stated(spec: ModelSpec, subject: Default) -> ModelSpec:
    """The model once the user has stated this, so that it is a default no more."""
    return evolve(spec, defaults=spec._defaults_but(subject))


@frozen
class BuiltSpec:
    """What a built model carries: its spec, and the layout that it was built in."""

    spec: ModelSpec
    data_format: DataFormat

"""The ModelSpec: frozen data that says all about a model but its weights."""

from statistics import fmean
from typing import Literal

from attrs import evolve, field, frozen

from zoo.base.arrays import DataFormat
from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, tag_subclasses, within
from zoo.graph.graph import Graph

FORMAT_VERSION = 1  # of a stored ModelSpec
Resize = Literal["crop", "stretch", "letterbox"]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@frozen
class Preprocessing:
    """How a picture becomes an input: resize, order the channels, then (pixel * scale - mean) / std.

    `resize="crop"` scales the picture until it covers input size / `crop_fraction`, and takes the centre.
    "letterbox" scales it until it fits, and centres it on grey. Without `antialias`, it is sampled as by OpenCV.
    `mean` and `std` hold one number for all channels, or one for each in the model's channel order.
    """

    resize: Resize = "crop"
    crop_fraction: float = field(default=0.875, validator=within(0.1, 1))
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bilinear"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    scale: float = 1 / 255
    mean: tuple[float, ...] = field(default=IMAGENET_MEAN, validator=not_empty)
    std: tuple[float, ...] = field(default=IMAGENET_STD, validator=[not_empty, within(1e-12)])
    antialias: bool = True

    def fits(self, channels: int) -> bool:
        return {len(self.mean), len(self.std)} <= {1, channels}

    def for_channels(self, count: int) -> "Preprocessing":
        """Itself where it fits, or else with the average mean and std for every channel."""
        return self if self.fits(count) else evolve(self, mean=(fmean(self.mean),), std=(fmean(self.std),))


@frozen
class Task:
    """What the outputs mean."""

    def head_width(self, index: int, num_classes: int) -> int:
        """The width of head number `index`."""
        return num_classes

    def num_classes(self, first_head_width: int) -> int:
        return first_head_width

    def check(self, spec: "ModelSpec") -> None:
        """Raise ZooError if the model cannot serve this task."""

    def size_step(self, graph: Graph) -> int:
        """The input's height and width are multiples of this."""
        return 1


@frozen
class Classification(Task):
    """One score a class: logits, unless the graph ends in a softmax."""


@frozen
class Regression(Task):
    """One number for each label."""


@frozen
class Detection(Task):
    """YOLO maps. Each output has its anchors, as (width, height) in input pixels, and for each anchor the channels
    x, y, width, height, objectness and one a class. A box's centre ranges over `reach` cells, one number an output."""

    anchors: tuple[tuple[tuple[float, float], ...], ...] = field(validator=not_empty)
    reach: tuple[float, ...] = field(default=(), validator=within(1, 4))  # Darknet's scale_x_y; empty means 1

    @anchors.validator
    def _each_output_has_anchors(self, _: object, anchors: tuple[tuple[tuple[float, float], ...], ...]) -> None:
        if not all(anchors) or min(min(anchor) for group in anchors for anchor in group) <= 0:
            raise ZooError("each output needs at least one anchor, and each anchor a width and height above 0.")
        if len(self.reach) not in (0, len(anchors)):
            raise ZooError("reach needs one number for each output.")

    def head_width(self, index: int, num_classes: int) -> int:
        return len(self.anchors[index]) * (5 + num_classes)

    def num_classes(self, first_head_width: int) -> int:
        return first_head_width // len(self.anchors[0]) - 5

    def check(self, spec: "ModelSpec") -> None:
        graph = spec.graph
        if not len(self.anchors) == len(graph.heads) == len(graph.outputs):
            raise ZooError(f"{spec.name} needs one group of anchors for each of its {len(graph.heads)} heads.")
        for index, name in enumerate(graph.outputs):
            width = self.head_width(index, max(spec.num_classes, 1))
            if name not in graph.strides or graph.shapes[name][0] != width:
                raise ZooError(f"{name} of {spec.name} must be a map of {width} channels, for its anchors and classes.")
        if spec.preprocessing.resize == "crop":
            raise ZooError("a detector must see the whole picture. Choose the resize stretch or letterbox.")

    def size_step(self, graph: Graph) -> int:
        return max(1, round(max(graph.strides[name] for name in graph.outputs)))


@frozen
class Embedding(Task):
    """One output that no head has turned into answers."""


@frozen
class FeatureMaps(Task):
    """A list of outputs that no head has turned into answers."""


tag_subclasses(Task, "type")


@frozen
class ModelSpec:
    """A model less its weights. `labels` name the classes or outputs, and `label_ids` are such ids as synsets."""

    graph: Graph
    task: Task = Classification()
    preprocessing: Preprocessing = Preprocessing()
    labels: tuple[str, ...] = field(default=(), repr=False)
    label_ids: tuple[str, ...] = field(default=(), repr=False)
    name: str = "model"

    def __attrs_post_init__(self) -> None:
        self.task.check(self)
        for labels in (self.labels, self.label_ids):
            if labels and len(labels) != self.num_classes:
                raise ZooError(
                    f"{self.name} has {self.num_classes} classes but {len(labels)} labels. Give one for each."
                )
        if not self.preprocessing.fits(self.in_channels):
            raise ZooError(f"mean and std need one number, or one for each of the {self.in_channels} input channels.")

    @property
    def in_channels(self) -> int:
        return self.graph.input_shape[0]

    @property
    def input_size(self) -> tuple[int, int]:
        """(height, width)"""
        return self.graph.input_shape[1:]

    @property
    def num_classes(self) -> int:
        """0 for embeddings and feature maps."""
        if isinstance(self.task, Embedding | FeatureMaps):
            return 0
        return self.task.num_classes(self.graph.shapes[self.graph.outputs[0]][0])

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
        return len(self.graph.outputs) > 1 or isinstance(self.task, Detection | FeatureMaps)

    def label(self, index: int) -> str:
        return self.labels[index] if self.labels else str(index)

    def summary(self) -> str:
        """A table of the layers, with their output shapes (channels first), parameters and cost."""
        graph = self.graph
        rows = [("layer", "op", "output", "parameters", "MACs")]
        for node in graph.nodes:
            count = sum(param.size for param in graph.layers.get(node.name, {}).values() if param.trainable)
            shape = "x".join(map(str, graph.shapes[node.name]))
            rows.append((node.name, type(node.op).__name__, shape, f"{count:,}", f"{graph.macs(node.name):,}"))
        rows.append(("total", "", "", f"{self.num_params:,}", f"{self.macs:,}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>>", widths, strict=True))
        title = f"{self.name}, input {'x'.join(map(str, graph.input_shape))}"
        return "\n".join([title, *(line.format(*row) for row in rows)])


@frozen
class BuiltSpec:
    """What a built model carries."""

    spec: ModelSpec
    data_format: DataFormat


def check_version(version: object, where: str, newest: int = FORMAT_VERSION) -> None:
    if not isinstance(version, int) or version < 1:
        raise ZooError(f"{where} has the format version {version!r:.20}, not a number such as 1. Correct it.")
    if version > newest:
        raise ZooError(f"{where} has format version {version}, and this twinzoo reads up to {newest}. Upgrade.")

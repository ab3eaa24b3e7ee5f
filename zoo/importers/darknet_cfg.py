"""A Darknet `.cfg` file as a ModelSpec. Layer number n of the file is the scope `layers.n`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from attrs import define, evolve, field, frozen

from zoo.base.errors import ZooError, abridge
from zoo.files.text import read_text
from zoo.graph import ops
from zoo.graph.adapt import with_size
from zoo.graph.builder import Builder, Value
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Classification, Detection, FeatureMaps, TaskRecord
from zoo.graph.values import HE_NORMAL, Init, Shape
from zoo.models.darknet import EPSILON, PREPROCESSING

T = TypeVar("T")

_SHORT_NAMES = {"network": "net", "conv": "convolutional", "max": "maxpool", "avg": "avgpool", "soft": "softmax"}
_ACTIVATIONS: dict[str, tuple[ops.Function, float]] = {
    "leaky": ("leaky_relu", 0.1), "relu": ("relu", 0), "relu6": ("relu6", 0), "logistic": ("sigmoid", 0),
    "tanh": ("tanh", 0), "elu": ("elu", 0), "selu": ("selu", 0), "mish": ("mish", 0), "swish": ("silu", 0),
}  # fmt: skip
# Each section's options; and those of any section that only Darknet's own training reads.
_READ = {
    "convolutional": "filters size stride stride_x stride_y pad padding dilation groups batch_normalize cbn activation",
    "shortcut": "from activation",
    "sam": "from activation",
    "scale_channels": "from scale_wh activation",
    "route": "layers groups group_id",
    "reorg3d": "stride",
    "upsample": "stride",
    "maxpool": "size stride stride_x stride_y padding",
    "avgpool": "",
    "dropout": "probability dropblock dropblock_size_abs dropblock_size_rel",
    "softmax": "",
    "cost": "type scale ratio noobj thresh",
    "yolo": "mask anchors classes scale_x_y new_coords",
}
_IDLE = "stopbackward onlyforward learning_rate smooth dont_update burnin_update train_only_bn assisted_excitation"
# Any other option must have its neutral value: this one, or else 0. Those of [yolo] are for its loss or NMS, and pass.
_NEUTRAL = dict.fromkeys(("groups", "alpha", "beta", "scale", "temperature"), "1") | {"weights_type": "none"}
_MOST_REORG_STRIDE = 8


@define
class _Section:
    kind: str
    line: int
    options: dict[str, str] = field(factory=dict)

    def numbers(self, key: str, kind: Callable[[str], T], default: list[T] | None = None) -> list[T]:
        if key not in self.options and default is not None:
            return default
        try:
            return [kind(part) for part in self.options[key].rstrip(",").split(",")]
        except KeyError:
            raise ZooError(f"it lacks {key}. Add it.") from None
        except ValueError:
            wanted = "whole numbers" if kind is int else "numbers"
            raise ZooError(f"{key} is {self.options[key]!r:.40}. Write {wanted}.") from None

    def number(self, key: str, kind: Callable[[str], T], default: T | None = None) -> T:
        value, *more = self.numbers(key, kind, None if default is None else [default])
        if more:
            raise ZooError(f"{key} is {self.options[key]!r:.40}. Write one number, with a point for a fraction.")
        return value

    def integer(self, key: str, default: int | None = None) -> int:
        return self.number(key, int, default)

    def stride(self, default: int) -> ops.Pair:
        stride = self.integer("stride", default)
        return self.integer("stride_y", stride), self.integer("stride_x", stride)


@frozen
class _Head:
    logits: Value
    anchors: tuple[tuple[float, float], ...]
    reach: float
    squares_sizes: bool


class _Network:
    """A method for each kind of section, which returns that layer's output."""

    def __init__(self, net: _Section) -> None:
        self.size = net.integer("height"), net.integer("width")
        self.g = Builder(self.size, net.integer("channels", 3), epsilon=EPSILON)
        self.preprocessing = evolve(PREPROCESSING, resize="letterbox" if net.integer("letter_box", 0) else "stretch")
        self.values: list[Value | None] = []  # None for a [yolo] layer, whose decoded output we do not compute
        self.heads: list[_Head] = []

    def add(self, section: _Section) -> None:
        if section.kind not in _READ:
            raise ZooError(f"we do not read this section. We read {', '.join(_READ)}.")
        known = [*_READ[section.kind].split(), *_IDLE.split()]
        for key, value in section.options.items():
            passes = key in known or section.kind == "yolo"
            if not passes and re.sub(r"\.0*$", "", value) != _NEUTRAL.get(key, "0"):
                raise ZooError(f"we do not read {key:.40}={value:.40}. Correct it, or choose a model without it.")
        with self.g.scope(f"layers.{len(self.values)}"):
            self.values.append(getattr(self, section.kind)(section))

    def at(self, index: int = -1) -> Value:
        """Negative numbers count back from this layer."""
        if index == -1 and not self.values:
            return self.g.input
        if not -len(self.values) <= index < len(self.values) or (value := self.values[index]) is None:
            raise ZooError(f"it reads layer {index}, which is not an earlier one, or is a [yolo] layer. Correct it.")
        return value

    def activate(self, x: Value, name: str) -> Value:
        if name != "linear" and name not in _ACTIVATIONS:
            raise ZooError(f"we do not read the activation {name!r:.40}. We read linear, {', '.join(_ACTIVATIONS)}.")
        return x if name == "linear" else self.g.activation(x, *_ACTIVATIONS[name])

    def convolutional(self, section: _Section) -> Value:
        size = section.integer("size", 1)
        dilation = section.integer("dilation", 1)
        normalized = section.integer("batch_normalize", 0) or section.integer("cbn", 0)
        activation = section.options.get("activation", "logistic")
        padding = size // 2 if section.integer("pad", 0) else section.integer("padding", 0)
        padding *= dilation
        op = ops.Conv(
            filters=section.integer("filters", 1),
            kernel=(size, size),
            stride=section.stride(1),
            padding=(padding, padding, padding, padding),
            dilation=(dilation, dilation),
            groups=section.integer("groups", 1),
            bias=not normalized,
            init=HE_NORMAL if normalized or activation not in ("linear", "logistic") else Init("normal", 0.01),
        )
        x = self.g.apply(op, self.to_map(self.at()), name="conv")
        if normalized:
            x = self.g.batch_norm("bn", x)
        return self.activate(x, activation)

    def shortcut(self, section: _Section) -> Value:
        """The sum has the channels of the layer before. The others lose their last ones, or gain zeros."""
        values = [self.at(), *map(self.at, section.numbers("from", int))]
        if len({value.shape[1:] for value in values}) > 1:
            raise ZooError(
                f"it adds the shapes {abridge(value.shape for value in values)}, and we add only maps of one size."
            )
        total = self.g.add(*(self.with_channels(value, self.at().channels) for value in values))
        return self.activate(total, section.options.get("activation", "linear"))

    def sam(self, section: _Section) -> Value:
        x = self.to_map(self.at(section.integer("from")))
        return self.gate(section, x, x.shape)

    def scale_channels(self, section: _Section) -> Value:
        x = self.to_map(self.at(section.integer("from")))
        return self.gate(section, x, (1, *x.shape[1:]) if section.integer("scale_wh", 0) else (x.channels, 1, 1))

    def gate(self, section: _Section, x: Value, gate_shape: Shape) -> Value:
        """`x` times the layer before."""
        gate = self.to_map(self.at())
        if gate.shape != gate_shape:
            raise ZooError(f"the layer before it must have the shape {gate_shape}, not {gate.shape}. Correct it.")
        activation = section.options.get("activation", "linear")
        if activation in ("mish", "swish"):
            raise ZooError(f"Darknet does not compute {activation} in this section. Choose another activation.")
        return self.activate(self.g.multiply(x, gate), activation)

    def route(self, section: _Section) -> Value:
        """With groups, it takes that part of each layer's channels."""
        values = list(map(self.at, section.numbers("layers", int)))
        groups, group = section.integer("groups", 1), section.integer("group_id", 0)
        if not 0 <= group < groups:
            raise ZooError(f"group_id={group} must count among groups={groups}, from 0. Correct it.")
        if groups > 1:
            values = [self.take_group(value, group, groups) for value in values]
        return self.g.concat(*values) if len(values) > 1 else values[0]

    def reorg3d(self, section: _Section) -> Value:
        """Each block of pixels moves into the channels, row by row."""
        x, stride = self.to_map(self.at()), section.integer("stride", 1)
        if not 1 <= stride <= _MOST_REORG_STRIDE or x.shape[1] % stride or x.shape[2] % stride:
            raise ZooError(
                f"its stride must divide the map's size, {x.shape[1:]}, and be at most {_MOST_REORG_STRIDE}."
            )
        if stride == 1:
            return x
        rows = [self.g.apply(ops.Slice(axis=1, start=start, step=stride), x) for start in range(stride)]
        columns = [ops.Slice(axis=2, start=start, step=stride) for start in range(stride)]
        return self.g.concat(*(self.g.apply(column, row) for row in rows for column in columns))

    def upsample(self, section: _Section) -> Value:
        return self.g.upsample(self.at(), section.integer("stride", 2))

    def maxpool(self, section: _Section) -> Value:
        size = section.integer("size", section.integer("stride", 1))
        stride = section.stride(1)
        total = section.integer("padding", size - 1)
        if total >= 2 * size - 1:
            raise ZooError(f"a padding of {total} leaves windows with nothing in them. Lower it.")
        before = total // 2
        after = total - before
        same = size == 2 and total == 1  # at any stride; and the frameworks have a kernel for that
        op = ops.MaxPool(kernel=(size, size), stride=stride, padding="same" if same else (before, after, before, after))
        return self.g.apply(op, self.at())

    def avgpool(self, section: _Section) -> Value:
        return self.g.global_pool(self.at())

    def dropout(self, section: _Section) -> Value:
        return self.g.dropout(self.at(), section.number("probability", float, 0.5))

    def softmax(self, section: _Section) -> Value:
        return self.g.activation(self.to_vector(self.at()), "softmax")

    def cost(self, section: _Section) -> Value:
        """Only Darknet's own training uses it."""
        return self.at()

    def yolo(self, section: _Section) -> None:
        numbers = section.numbers("anchors", float)
        classes = section.integer("classes", 20)
        anchors = list(zip(numbers[::2], numbers[1::2], strict=False))
        mask = section.numbers("mask", int, list(range(len(anchors))))
        if len(numbers) % 2 or not all(0 <= index < len(anchors) for index in mask):
            raise ZooError(f"its mask must count among its {len(anchors)} pairs of anchors, from 0. Correct it.")
        needed = len(mask) * (5 + classes)  # a box, its objectness and the classes, for every anchor
        if self.at().channels != needed:
            raise ZooError(f"{classes} classes need filters={needed} in the layer before it, not {self.at().channels}.")
        new_coords = bool(section.integer("new_coords", 0))
        if self.heads and new_coords != self.heads[0].squares_sizes:
            raise ZooError("its new_coords must be that of the first [yolo] layer. Correct it.")
        logits = self.before_sigmoid(self.at()) if new_coords else self.at()
        if logits is None or (before := self.g.node(logits)) is None or not isinstance(before.op, ops.Conv):
            raise ZooError(
                f"with new_coords={new_coords:d} it must follow a [convolutional] layer that has "
                f"activation={'logistic' if new_coords else 'linear'} and no batch norm. Correct that layer."
            )
        own_anchors = tuple(anchors[index] for index in mask)
        self.heads.append(_Head(logits, own_anchors, section.number("scale_x_y", float, 1.0), new_coords))

    def before_sigmoid(self, x: Value) -> Value | None:
        """A detector's outputs are logits, which its loss needs. Decoding takes the sigmoid."""
        node = self.g.node(x)
        if node is None or node.op != ops.Activation("sigmoid"):
            return None
        return evolve(x, name=node.inputs[0])

    def take_group(self, x: Value, group: int, groups: int) -> Value:
        width, rest = divmod(x.channels, groups)
        if rest:
            raise ZooError(f"it cannot split {x.channels} channels into groups={groups}. Correct it.")
        return self.g.apply(ops.Slice(axis=0, start=group * width, stop=(group + 1) * width), x)

    def with_channels(self, x: Value, count: int) -> Value:
        if x.channels > count:
            return self.g.apply(ops.Slice(axis=0, stop=count), x)
        if x.channels < count:
            return self.g.apply(ops.Pad(channels=(0, count - x.channels)), x)
        return x

    def to_map(self, x: Value) -> Value:
        return x if x.kind == "map" else self.g.expand(x)

    def to_vector(self, x: Value) -> Value:
        if x.kind == "vector":
            return x
        return self.g.global_pool(x) if x.shape[1:] == (1, 1) else self.g.flatten(x)

    def finish(self, name: str) -> ModelSpec:
        task: TaskRecord
        if self.heads:
            outputs = tuple(head.logits for head in self.heads)
            anchors = tuple(head.anchors for head in self.heads)
            reach = tuple(head.reach for head in self.heads)
            task = Detection(anchors, reach if set(reach) != {1} else (), self.heads[0].squares_sizes)
        elif self.at().is_one_place:
            outputs = (self.to_vector(self.at()),)
            task = Classification()
        else:
            outputs = (self.at(),)
            task = FeatureMaps()
        return with_size(ModelSpec(self.g.finish(*outputs), task, self.preprocessing, name=name), self.size)


def read(path: Path) -> ModelSpec:
    """Raises ZooError, with the line, for a section, option or activation that we lack."""
    sections = _sections(path)
    if len(sections) < 2 or sections[0].kind != "net":
        raise ZooError(f"{path} must start with [net], and then have layers. Check the path.")
    section = sections[0]
    try:
        network = _Network(section)
        for section in sections[1:]:
            network.add(section)
    except ZooError as error:
        raise ZooError(f"{path}, line {section.line}, [{section.kind}]: {error}") from None
    try:
        spec = network.finish(path.name)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None
    for index, section in enumerate(sections[1:]):
        if section.kind == "convolutional" and f"layers.{index}.conv" not in spec.graph.layers:
            raise ZooError(f"{path}, line {section.line}: no output depends on this layer. Correct the routes.")
    return spec


def _sections(path: Path) -> list[_Section]:
    sections: list[_Section] = []
    for number, text in enumerate(read_text(path).splitlines(), 1):
        line = re.sub(r"\s|[#;].*", "", text).lower()
        key, equals, value = line.partition("=")
        if title := re.fullmatch(r"\[(.{1,40})\]", line):
            sections.append(_Section(_SHORT_NAMES.get(title[1], title[1]), number))
        elif equals and sections:
            sections[-1].options.setdefault(key, value)  # Darknet takes the first
        elif line:
            raise ZooError(f"{path}, line {number} is neither a [section] nor an option=value in one. Correct it.")
    return sections

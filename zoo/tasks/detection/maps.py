"""The outputs of every YOLO: maps whose cells each hold one or more predictions."""

import math

from zoo.base.arrays import AXES_INTO
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Arithmetic, Tensor
from zoo.graph.graph import Graph
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.task_records import Detection

# The channels of one prediction.
CENTRE = slice(0, 2)
SIZE = slice(2, 4)
OBJECTNESS = 4
CLASSES = slice(Detection.BOX_CHANNELS, None)

MAX_LOG_SIZE = 10.0  # keeps exp finite; a box of e**10 anchors or cells covers any picture
RARE = math.log(0.01 / 0.99)  # the logit at which a new head starts

MapSizes = tuple[tuple[int, ...], ...]  # the rows and columns of each


def sizes_of(graph: Graph) -> MapSizes:
    """For the graph's own input size."""
    return tuple(output.shape[1:] for output in graph.output_types)


def join_maps(xp: Arithmetic, spec: ModelSpec, maps: list[Tensor], sizes: MapSizes) -> Tensor:
    """From maps with channels last, (batch, predictions, channels): by map, row, column and anchor."""
    channels = Detection.BOX_CHANNELS + spec.num_classes
    rows = []
    for output, value, size in zip(maps, spec.graph.output_types, sizes, strict=True):
        count = math.prod(size) * value.channels // channels
        # The product keeps Paddle from fusing a transpose with the reshape, at which it fails.
        rows.append(xp.reshape(output * 1.0, [-1, count, channels]))
    return xp.concat(rows, 1)


def join_for_loss(xp: Arithmetic, built: BuiltSpec, outputs: list[Tensor]) -> tuple[Tensor, MapSizes]:
    """The same for the model's outputs at any input size, with the sizes of those maps."""
    widths = [output.channels for output in built.spec.graph.output_types]
    misfit = ZooError(f"the YOLO loss takes the model's list of maps, with known sizes and {widths} channels.")
    maps = [xp.tensor(output) for output in outputs]
    if any(len(output.shape) != 4 or None in output.shape[1:] for output in maps):
        raise misfit
    if built.data_format == "NCHW":
        maps = [xp.transpose(output, AXES_INTO["NHWC"]) for output in maps]
    if [output.shape[-1] for output in maps] != widths:
        raise misfit
    sizes = tuple((int(output.shape[1]), int(output.shape[2])) for output in maps)
    return join_maps(xp, built.spec, maps, sizes), sizes


def decode_scores(xp: Arithmetic, raw: Tensor) -> Tensor:
    """(batch, predictions, classes): each class's probability times the objectness."""
    return xp.sigmoid(raw[:, :, CLASSES]) * xp.sigmoid(raw[:, :, OBJECTNESS : OBJECTNESS + 1])

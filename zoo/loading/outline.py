"""The outline of an export: a ModelSpec with its input, outputs and task, and stand-ins for its layers.

A task reads a model's outputs by their shapes, their strides and the last few layers. An export that runs in its own
runtime is not imported, so its notes and one trial run must tell these. An outline has no weights, and is never run.
"""

from collections.abc import Sequence

from attrs import evolve

from zoo.backends.final_boxes import WHOLE_OUTPUTS
from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.spec import ModelSpec, without_scaling
from zoo.graph.task_records import (
    AnchorFreeDetection,
    DecodedDetection,
    Detection,
    FeatureMaps,
    Segmentation,
    TaskRecord,
)
from zoo.graph.values import ZEROS, Shape
from zoo.loading.export_notes import DECODED_OUTPUTS, MaskNotes, Notes

_READ_OUTS = {
    "probabilities": ops.Activation("softmax"),
    "levels": ops.Activation("relu"),
    "classes": ops.Reduce("argmax", (0,)),
}


def sketch_outputs(notes: Notes, size: tuple[int, int]) -> ModelSpec:
    """Enough to open the file with: the names and the ranks of its outputs."""
    draft = _Draft(notes, size)
    shapes = [tuple(length or 1 for length in shape[1:]) or (1,) for shape in notes.outputs.values()]
    graph = draft.finish([draft.add_table(shape) for shape in shapes], tuple(notes.outputs))
    return ModelSpec(graph, FeatureMaps(), without_scaling(notes.preprocessing), name=notes.model)


def draw_outline(notes: Notes, size: tuple[int, int], shapes: Sequence[Shape]) -> ModelSpec:
    """`shapes` are those that the file gives for one input of this size.

    The final boxes of `--nms` stand as the candidates of a detector that suppresses none of them.
    """
    draft, task, names = _Draft(notes, size), notes.task, tuple(notes.outputs)
    if notes.nms:
        if names[2:] != WHOLE_OUTPUTS:
            raise ZooError("it has `nms`, but not the outputs that `--nms` gives.")
        outputs = [draft.add_table(shapes[0]), draft.add_table((shapes[0][0], notes.nms.classes))]
        decoded = notes.decoded_task(notes.nms.classes)
        task, names = evolve(decoded, suppression=evolve(decoded.suppression, most_iou=1.0)), DECODED_OUTPUTS
    elif isinstance(task, Segmentation):
        if notes.mask is None or not (notes.mask.layout or notes.is_map(names[0])):
            raise ZooError("it does not say how the output gives a mask.")
        outputs = [draft.add_mask(notes.mask, shapes[0])]
    else:
        task = notes.decoded_task(shapes[-1][-1]) if notes.is_decoded else task
        outputs = [draft.add_output(name, shape, task) for name, shape in zip(names, shapes, strict=True)]
        if notes.last_activation and not isinstance(task, Detection | DecodedDetection | AnchorFreeDetection):
            outputs[0] = draft.add(ops.Activation(notes.last_activation), outputs[0])
    graph = draft.finish(outputs, names)
    graph = evolve(graph, heads=graph.outputs) if isinstance(task, Detection) else graph
    return ModelSpec(graph, task, notes.preprocessing, notes.labels, notes.label_ids, notes.model, notes.defaults)


class _Draft:
    def __init__(self, notes: Notes, size: tuple[int, int]) -> None:
        self._notes = notes
        self._size = size
        self._nodes: list[Node] = []
        if not notes.has_free_size:
            self.add(ops.Flatten(), INPUT)  # which ties a graph to its size

    def add(self, op: ops.Op, *inputs: str) -> str:
        self._nodes.append(Node(f"outline.{len(self._nodes)}", op, inputs))
        return self._nodes[-1].name

    def add_table(self, shape: Shape, is_map: bool = False) -> str:
        return self.add(ops.Table(ZEROS, shape, is_map, learnt=False), INPUT)

    def add_output(self, name: str, shape: Shape, task: TaskRecord) -> str:
        if not self._notes.is_map(name):
            return self.add_table(shape)
        channels, rows, columns = self._channels_first(shape)
        if isinstance(task, AnchorFreeDetection):
            widths = 4, 1, channels - Detection.BOX_CHANNELS
            return self.add(ops.Concat(), *(self._add_head(width, rows, columns) for width in widths))
        if isinstance(task, Detection):
            return self._add_head(channels, rows, columns)
        return self.add_table((channels, rows, columns), is_map=True)

    def add_mask(self, mask: MaskNotes, shape: Shape) -> str:
        """The inverse of `find_mask_ending`."""
        _, rows, columns = mask.layout.shape if mask.layout else self._channels_first(shape)
        x = self.add_table((mask.channels, rows, columns), is_map=True)
        if mask.gives in _READ_OUTS:
            x = self.add(ops.Activation("sigmoid") if mask.are_apart else _READ_OUTS[mask.gives], x)
        if mask.layout is None:
            return x
        axes = tuple("CHW".index(letter) for letter in mask.layout.order)
        return self.add(ops.Reshape(shape), self.add(ops.Transpose(axes), self.add(ops.ToTensor(False), x)))

    def _add_head(self, channels: int, rows: int, columns: int) -> str:
        height, width = self._size
        stride = max(1, round(height / rows)), max(1, round(width / columns))
        conv = ops.Conv(filters=channels, kernel=(1, 1), stride=stride, padding="same", bias=True)
        return self.add(conv, INPUT)

    def _channels_first(self, shape: Shape) -> Shape:
        return shape if self._notes.data_format == "NCHW" else (shape[2], shape[0], shape[1])

    def finish(self, outputs: Sequence[str], names: tuple[str, ...]) -> Graph:
        return Graph((self._notes.in_channels, *self._size), tuple(self._nodes), tuple(outputs), output_names=names)

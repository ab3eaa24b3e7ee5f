"""The box coder of DETR, each of whose queries gives one box of one class. It needs no NMS."""

from collections.abc import Mapping

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, DataFormat
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import FeatureMaps, QueryDetection
from zoo.tasks.detection.box_coder import BoxCoder, DetectionSettings, ruling_out
from zoo.tasks.detection.detr_loss import detr_terms, to_corners

_GAP = "N/A"  # the label of an index that stands for no class


class QueryCoder(BoxCoder):
    FINE_TUNING_PRESET = "detr_fine_tune"
    FROM_SCRATCH_PRESET = "detr"

    def __init__(self, spec: ModelSpec) -> None:
        assert isinstance(spec.task, QueryDetection)
        self._spec = spec
        self._decoder_outputs = spec.task.decoder_outputs
        self._gaps = [index for index, label in enumerate(spec.labels) if label == _GAP]
        self.suppression = QueryDetection.SUPPRESSION

    @property
    def num_candidates(self) -> int:
        boxes = self._spec.graph.output_types[1]
        return boxes.shape[1 - boxes.channel_axis]

    def decode(self, xp: Arithmetic, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, boxes = outputs
        height, width = self._spec.input_size
        count = self._spec.num_classes
        corners = to_corners(xp, boxes) * xp.tensor(np.array([[[width, height, width, height]]], np.float32), boxes)
        return corners, ruling_out(xp, xp.softmax(logits)[:, :, :count], self._gaps, count)

    def training_spec(self) -> ModelSpec:
        """The outputs go on with the logits and the boxes of each earlier layer of the decoder."""
        graph = self._spec.graph
        if len(self._decoder_outputs) < 2 or not graph.types.keys() >= set(self._decoder_outputs):
            return self._spec  # as of an export, which has lost the names of its layers
        *earlier, last = self._decoder_outputs
        return evolve(
            self._spec, graph=_repeat_ending(graph, last, earlier), task=FeatureMaps(), labels=(), label_ids=()
        )

    def encode_corners(self, corners: Array, size: tuple[int, int]) -> Array:
        height, width = size
        return corners / (width, height, width, height)

    def loss_terms(
        self,
        xp: TensorOps,
        outputs: list[Tensor],
        targets: Mapping[str, Tensor],
        settings: DetectionSettings,
        data_format: DataFormat,
    ) -> dict[str, Tensor]:
        return detr_terms(xp, outputs[::2], outputs[1::2], targets)


def _repeat_ending(graph: Graph, start: str, other_starts: list[str]) -> Graph:
    """All that follows `start`, once more for each other value, with the same weights and with outputs of its own."""
    nodes, outputs = list(graph.nodes), list(graph.outputs)
    for index, other in enumerate(other_starts):
        copies = {start: other}
        for node in graph.nodes:
            if copies.keys() & node.inputs:
                copies[node.name] = f"auxiliary.{index}.{node.name}"
                inputs = tuple(copies.get(name, name) for name in node.inputs)
                shares = node.owner if node.name in graph.layers else ""
                nodes.append(evolve(node, name=copies[node.name], inputs=inputs, shares=shares))
        outputs += [copies.get(name, name) for name in graph.outputs]
    return evolve(graph, nodes=tuple(nodes), outputs=tuple(outputs), output_names=())

"""ONNX nodes as a `zoo.backends.final_boxes.BoxOps`."""

from typing import Any

import numpy as np
from onnx import TensorProto

from zoo.backends.final_boxes import LEAST_FOR_OP, NO_SCORE
from zoo.onnx.nodes import Nodes, Operand, Value


class BoxNodes(Nodes):
    def maximum(self, x: Value, other: Any) -> Value:
        return self.add("Max", x, other)

    def max(self, x: Value, axis: int) -> Value:
        return self.add("ReduceMax", x, axes=[axis], keepdims=0)

    def argmax(self, x: Value, axis: int) -> Value:
        return self.add("ArgMax", x, axis=axis, keepdims=0)

    def sum(self, x: Value, axis: int) -> Value:
        return self.add("ReduceSum", x, np.array([axis]), keepdims=0)

    def equal(self, x: Value, other: Operand) -> Value:
        return self.add("Equal", x, other)

    def as_int32(self, x: Value) -> Value:
        return self.add("Cast", x, to=TensorProto.INT32)

    def mask(self, x: Value, condition: Value, fill: float) -> Value:
        return self.add("Where", condition, x, fill)

    def pick(self, rows: Value, indices: Value) -> Value:
        return self.add("GatherND", rows, self.add("Unsqueeze", indices, np.array([2])), batch_dims=1)

    def top_k(self, x: Value, count: int) -> tuple[Value, Value]:
        values = self.add("TopK", x, np.array([count]))
        places = Value(self, f"{values.name}:places")
        self.nodes[-1].output.append(places.name)
        return values, places

    def suppress(self, corners: Value, scores: Value, most_iou: float, count: int) -> tuple[Value, Value]:
        """The op gives one list for the whole batch, of (image, group, candidate). Each image takes its own of it."""
        limits = np.array([count]), np.array([most_iou], np.float32), np.array([LEAST_FOR_OP])
        of_no_image = np.tile([-1, 0, 0], (count, 1))  # so that the list is never too short
        kept = self.concat([self.add("NonMaxSuppression", corners, scores, *limits), of_no_image], 0)
        owners, groups, rows = (self.add("Gather", kept, column, axis=1) for column in range(3))
        batch, candidates = (self.add("Gather", self.add("Shape", scores), axis) for axis in (0, 2))
        images = self.reshape(self.add("Range", 0, batch, 1), [-1, 1])
        own_scores = self.mask(self.add("GatherND", scores, kept), self.equal(images, owners), NO_SCORE)
        best, order = self.top_k(own_scores, count)
        return best, self.add("Gather", groups * candidates + rows, order)

"""Paddle as a `zoo.backends.final_boxes.BoxOps`."""

import paddle
from paddle import Tensor

from zoo.backends.final_boxes import LEAST_FOR_OP, NO_SCORE
from zoo.paddle import tensor_ops

tensor = tensor_ops.tensor
minimum = tensor_ops.minimum
maximum = tensor_ops.maximum
pick = tensor_ops.pick
reshape = paddle.reshape
transpose = paddle.transpose
max = paddle.max
argmax = paddle.argmax
sum = paddle.sum
equal = paddle.equal


def as_int32(x: Tensor) -> Tensor:
    return x.astype("int32")


def mask(x: Tensor, condition: Tensor, fill: float) -> Tensor:
    return paddle.where(condition, x, paddle.full([], fill, x.dtype))


def top_k(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values, places = paddle.topk(x, count)
    return values, places


def suppress(corners: Tensor, scores: Tensor, most_iou: float, count: int) -> tuple[Tensor, Tensor]:
    """The op gives one list for the whole batch, with rows of (group, score, corners). Each image takes its own."""
    candidates = scores.shape[2]
    every, no_background = -1, -1
    kept, indices, _ = paddle._C_ops.multiclass_nms3(
        corners, scores, None, LEAST_FOR_OP, every, count, most_iou, True, 1.0, no_background
    )
    # Rows of no image, so that the list is never too short.
    kept = paddle.concat([kept, paddle.zeros([count, 6])])
    indices = paddle.concat([indices, paddle.full([count, 1], -candidates, "int32")]).astype("int64")[:, 0]
    images = paddle.arange(paddle.shape(scores)[0], dtype="int64")
    is_own = equal(images.unsqueeze(1), (indices // candidates).unsqueeze(0))
    best, order = top_k(mask(kept[:, 1].unsqueeze(0), is_own, NO_SCORE), count)
    places = kept[:, 0].astype("int64") * candidates + indices % candidates
    return best, paddle.gather_nd(places, order.unsqueeze(2))

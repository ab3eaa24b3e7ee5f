"""TensorFlow as a `zoo.backends.final_boxes.BoxOps`, in ops that LiteRT has built in."""

import tensorflow as tf

from zoo.backends.final_boxes import LEAST_FOR_OP, NO_SCORE
from zoo.tf import tensor_ops

_JUST_OVER = 1e-7  # LiteRT also suppresses at an overlap that equals the threshold, which at 0 is every box

tensor = tensor_ops.tensor
minimum = tf.minimum
maximum = tf.maximum
reshape = tf.reshape
transpose = tf.transpose
max = tf.reduce_max
sum = tf.reduce_sum
equal = tf.equal


def argmax(x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.argmax(x, axis, tf.int32)


def as_int32(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.int32)


def mask(x: tf.Tensor, condition: tf.Tensor, fill: float) -> tf.Tensor:
    return tf.where(condition, x, tf.constant(fill, x.dtype))


def pick(rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(rows, indices, batch_dims=1)


def top_k(x: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    values, places = tf.math.top_k(x, count)
    return values, places


def suppress(corners: tf.Tensor, scores: tf.Tensor, most_iou: float, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """LiteRT's op takes one group of one image. A loop visits those that have a candidate, which are mostly few."""
    _, groups, candidates = scores.shape
    lists = tf.reshape(scores, [-1, candidates])  # (batch * groups, candidates)
    list_ids = tf.range(tf.shape(lists)[0])
    image_ids = tf.range(tf.shape(scores)[0])[:, None]

    def visit_next(peaks: tf.Tensor, best: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, ...]:
        current = argmax(peaks, 0)
        image, group = current // groups, current % groups
        found, rows = _suppress_one(tf.gather(corners, image), tf.gather(lists, current), most_iou, count)
        own_best, order = top_k(tf.concat([tf.gather(best, image), found], 0), count)
        own_places = tf.gather(tf.concat([tf.gather(places, image), group * candidates + rows], 0), order)
        is_own = equal(image_ids, image)
        peaks = mask(peaks, tf.not_equal(list_ids, current), NO_SCORE)
        return peaks, tf.where(is_own, own_best, best), tf.where(is_own, own_places, places)

    shape = [tf.shape(scores)[0], count]
    start = max(lists, 1), tf.fill(shape, NO_SCORE), tf.fill(shape, 0)
    _, best, places = tf.while_loop(lambda peaks, *_: max(peaks) > LEAST_FOR_OP, visit_next, start)
    return best, places


def _suppress_one(corners: tf.Tensor, scores: tf.Tensor, most_iou: float, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The scores and rows of the boxes that are kept, padded to `count`."""
    rows, found = tf.raw_ops.NonMaxSuppressionV4(
        boxes=corners,
        scores=scores,
        max_output_size=count,
        iou_threshold=min(most_iou + _JUST_OVER, 1.0),
        score_threshold=LEAST_FOR_OP,
        pad_to_max_output_size=True,
    )
    return mask(tf.gather(scores, rows), tf.range(count) < found, NO_SCORE), rows

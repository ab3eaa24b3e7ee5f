"""Cross-entropy and Dice (Milletari et al., 2016), over the pixels that are not ignored."""

from typing import Any

from attrs import field, frozen

from zoo.base.schema import within
from zoo.base.tensor_ops import Tensor, TensorOps
from zoo.data.masks import IGNORED
from zoo.tasks.class_weights import read_class_weights

_TINY = 1e-7  # for a divisor that is 0 where all pixels are ignored


@frozen
class SegmentationSettings:
    """The recipe's fields for the cross-entropy and the Dice loss.

    Attributes:
        dice: The weight of the Dice loss, beside the cross-entropy's 1.
        label_smoothing: The share of each pixel's target that is spread over all classes.
        class_weights: As for a classifier, with pixels for examples. They weigh the cross-entropy.
    """

    SINCE_VERSION = 2

    dice: float = field(default=1.0, validator=within(0))
    label_smoothing: float = field(default=0.0, validator=within(0, 1))
    class_weights: Any = field(default=None, converter=read_class_weights)


def loss_terms(xp: TensorOps, logits: Tensor, masks: Tensor, settings: SegmentationSettings) -> dict[str, Tensor]:
    """`logits` are (pixels, channels), and `masks` (pixels,)."""
    if logits.shape[1] == 1:  # the softmax of (0, z) ends in sigmoid(z)
        logits = xp.concat([logits * 0, logits], 1)
    classes = logits.shape[1]
    counts = xp.reshape(xp.minimum(IGNORED - masks, 1), [-1, 1])  # 0 for an ignored pixel, and else 1
    truth = xp.tensor(xp.one_hot(xp.minimum(masks, classes - 1), classes), logits) * counts  # (pixels, classes)
    log_probabilities = xp.log_softmax(logits)
    areas = xp.sum(truth, 0)  # (classes,)

    # As in PyTorch, the mean is weighted, so the class weights do not change the size of the loss.
    weights = xp.tensor(settings.class_weights or [1.0] * classes, logits)
    surprises = -xp.sum(truth * log_probabilities, 0)  # (classes,)
    if smoothing := settings.label_smoothing:
        surprises = surprises * (1 - smoothing) - xp.sum(counts * log_probabilities, 0) * smoothing / classes
    terms = {"cross_entropy": xp.sum(weights * surprises) / xp.maximum(xp.sum(weights * areas), _TINY)}
    if settings.dice:
        terms["dice"] = settings.dice * _dice(xp, xp.exp(log_probabilities) * counts, truth, areas)
    return terms


def _dice(xp: TensorOps, probabilities: Tensor, truth: Tensor, areas: Tensor) -> Tensor:
    """The mean over the classes, each taken over the whole batch. A class that the batch lacks adds nothing."""
    overlaps = xp.sum(probabilities * truth, 0)
    coefficients = 2 * overlaps / xp.maximum(xp.sum(probabilities, 0) + areas, _TINY)
    return xp.mean((1 - coefficients) * xp.minimum(areas, 1))

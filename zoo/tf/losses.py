"""The losses, the loss collection and the moving average, on this backend's tensors."""

from typing import Any

from zoo.backends import lookup as backends
from zoo.base.tensor_ops import Tensor
from zoo.optimization import averaging, decay
from zoo.tasks import losses
from zoo.tasks.detection import yolo_loss
from zoo.tasks.detection.box_coder import IGNORE_THRESHOLD
from zoo.tf import tensor_ops


def cross_entropy(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    return losses.cross_entropy(tensor_ops, logits, targets, smoothing)


def mean_squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return losses.mean_squared_error(tensor_ops, outputs, targets)


def mean_absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return losses.mean_absolute_error(tensor_ops, outputs, targets)


cross_entropy.__doc__ = losses.cross_entropy.__doc__
mean_squared_error.__doc__ = losses.mean_squared_error.__doc__
mean_absolute_error.__doc__ = losses.mean_absolute_error.__doc__


class YoloLoss(yolo_loss.YoloLoss):
    __doc__ = yolo_loss.YoloLoss.__doc__

    def __init__(self, model: Any, *, ignore_threshold: float = IGNORE_THRESHOLD, smoothing: float = 0.0) -> None:
        _, built = backends.identify(model)
        super().__init__(tensor_ops, built, ignore_threshold, smoothing)


class LossCollection(decay.LossCollection):
    __doc__ = decay.LossCollection.__doc__
    xp = tensor_ops


class MovingAverage(averaging.MovingAverage):
    __doc__ = averaging.MovingAverage.__doc__
    xp = tensor_ops

"""The losses, the loss collection and the moving average, on this backend's tensors."""

from functools import partial
from typing import Any

from zoo.backends import lookup as backend
from zoo.optimization import averaging, decay
from zoo.paddle import tensor_ops
from zoo.tasks import losses
from zoo.tasks.detection import yolo_loss
from zoo.tasks.detection.box_coder import IGNORE_THRESHOLD

cross_entropy = partial(losses.cross_entropy, tensor_ops)
mean_squared_error = partial(losses.mean_squared_error, tensor_ops)
mean_absolute_error = partial(losses.mean_absolute_error, tensor_ops)


class YoloLoss(yolo_loss.YoloLoss):
    __doc__ = yolo_loss.YoloLoss.__doc__

    def __init__(self, model: Any, *, ignore_threshold: float = IGNORE_THRESHOLD, smoothing: float = 0.0) -> None:
        super().__init__(tensor_ops, backend.identify(model)[1], ignore_threshold, smoothing)


class LossCollection(decay.LossCollection):
    xp = tensor_ops


class MovingAverage(averaging.MovingAverage):
    xp = tensor_ops

"""The losses, the loss collection and the moving average, on this backend's tensors."""

from functools import partial
from typing import Any

from zoo.backends import lookup as backend
from zoo.optimization import averaging, decay
from zoo.paddle import arrays
from zoo.tasks import losses
from zoo.tasks.detection import yolo_loss

cross_entropy = partial(losses.cross_entropy, arrays)
mean_squared_error = partial(losses.mean_squared_error, arrays)
mean_absolute_error = partial(losses.mean_absolute_error, arrays)


class YoloLoss(yolo_loss.YoloLoss):
    __doc__ = yolo_loss.YoloLoss.__doc__

    def __init__(self, model: Any, *, ignore_threshold: float = 0.7, smoothing: float = 0.0) -> None:
        super().__init__(arrays, backend.identify(model)[1], ignore_threshold, smoothing)


class LossCollection(decay.LossCollection):
    xp = arrays


class MovingAverage(averaging.MovingAverage):
    xp = arrays

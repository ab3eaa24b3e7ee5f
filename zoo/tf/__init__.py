"""The TensorFlow backend, and parts for your own training loop. Importing it lets Keras load our layers."""

from zoo.optimization.averaging import RunningMean, SmoothedMean
from zoo.tf import layers as _layers  # noqa: F401
from zoo.tf.losses import (
    LossCollection,
    MovingAverage,
    YoloLoss,
    cross_entropy,
    mean_absolute_error,
    mean_squared_error,
)
from zoo.tf.optim import SGD, Adam, AdamW, Schedule
from zoo.tf.preprocessing import preprocess

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "LossCollection",
    "MovingAverage",
    "RunningMean",
    "Schedule",
    "SmoothedMean",
    "YoloLoss",
    "cross_entropy",
    "mean_absolute_error",
    "mean_squared_error",
    "preprocess",
]

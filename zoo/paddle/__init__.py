"""The Paddle backend, and parts for your own training loop."""

from zoo.optimization.averaging import RunningMean, SmoothedMean
from zoo.paddle import home as _home  # noqa: F401
from zoo.paddle.losses import (
    LossCollection,
    MovingAverage,
    YoloLoss,
    cross_entropy,
    mean_absolute_error,
    mean_squared_error,
)
from zoo.paddle.optim import SGD, Adam, AdamW, Schedule
from zoo.paddle.preprocessing import preprocess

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

"""The losses, the loss collection and the moving average, on this backend's tensors."""

from functools import partial

from zoo.optimization import averaging, decay
from zoo.tasks import losses
from zoo.tf import arrays

cross_entropy = partial(losses.cross_entropy, arrays)
mean_squared_error = partial(losses.mean_squared_error, arrays)
mean_absolute_error = partial(losses.mean_absolute_error, arrays)


class LossCollection(decay.LossCollection):
    xp = arrays


class MovingAverage(averaging.MovingAverage):
    xp = arrays

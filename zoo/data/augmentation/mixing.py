"""Making one input of two. Each way gives the input, and the share that the own picture has in it."""

import math

from attrs import frozen

from zoo.base.arrays import Array


@frozen
class Mixup:
    """Zhang et al., 2017, https://arxiv.org/abs/1710.09412."""

    share: float

    def mix(self, own: Array, other: Array) -> tuple[Array, float]:
        return own * self.share + other * (1 - self.share), self.share


@frozen
class CutMix:
    """Yun et al., 2019, https://arxiv.org/abs/1905.04899. A box shows the other picture."""

    share: float  # before the box is clipped to the input
    centre_x: float  # as a fraction of the input
    centre_y: float

    def mix(self, own: Array, other: Array) -> tuple[Array, float]:
        height, width, _ = own.shape
        rows, columns = self._span(self.centre_y, height), self._span(self.centre_x, width)
        mixed = own.copy()
        mixed[rows, columns] = other[rows, columns]
        return mixed, 1 - mixed[rows, columns].size / mixed.size

    def _span(self, centre: float, side: int) -> slice:
        length = int(side * math.sqrt(1 - self.share))
        start = int(centre * side) - length // 2
        return slice(max(start, 0), start + length)

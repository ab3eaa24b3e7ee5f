"""Affine maps of a picture within its own bounds."""

import math

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.base.arrays import Array

_GREY = 128  # for what no pixel reaches; a letterbox's bars have it too


@frozen(eq=False)
class Warp:
    """It moves the point (x, y) to `matrix @ (x, y, 1)`. Pixels are a unit wide, and y runs down."""

    matrix: Array  # [2, 3]

    def __call__(self, image: Image.Image) -> Image.Image:
        return self._transform(image, Image.Resampling.BILINEAR, _GREY)

    def move_labels(self, labels: Array, fill: int) -> Array:
        """uint8 [height, width], by the nearest pixel."""
        return np.asarray(self._transform(Image.fromarray(labels), Image.Resampling.NEAREST, fill))

    def _transform(self, image: Image.Image, method: Image.Resampling, fill: int) -> Image.Image:
        inverse = np.linalg.inv(np.vstack([self.matrix, (0, 0, 1)]))[:2]  # Pillow asks where a pixel comes from
        colour = (fill,) * len(image.getbands())
        return image.transform(image.size, Image.Transform.AFFINE, inverse.ravel().tolist(), method, fillcolor=colour)

    def move(self, points: Array) -> Array:
        """[points, 2]"""
        return np.asarray(points @ self.matrix[:, :2].T + self.matrix[:, 2])


def rotate(degrees: float, picture_size: tuple[int, int]) -> Warp:
    """Anticlockwise, about the centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, sin], [-sin, cos]])
    centre = np.divide(picture_size, 2)
    return Warp(np.column_stack([turn, centre - turn @ centre]))


def shear(x: float = 0.0, y: float = 0.0) -> Warp:
    """About the top left corner. A positive `x` moves the lower rows to the left, as in torchvision."""
    return Warp(np.array([[1, -x, 0], [-y, 1, 0]]))


def translate(x: int = 0, y: int = 0) -> Warp:
    return Warp(np.array([[1, 0, x], [0, 1, y]]))

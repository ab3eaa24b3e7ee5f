"""The matrices of Winograd's minimal filtering, in the symbols of https://arxiv.org/abs/1509.09308."""

from functools import cache

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array

KERNEL = 3


@frozen(eq=False)
class Transforms:
    """A tile of the output is `A_T @ ((G @ kernel) * (B_T @ window))`, with each of the three laid out flat."""

    A_T: Array  # (places of a tile, points)
    G: Array  # (points, places of the kernel)
    B_T: Array  # (points, places of a window). A window is a tile with a margin of one


@cache
def for_tile(rows: int, columns: int) -> Transforms:
    """F(rows x columns, 3x3), in float64."""
    down, across = along_one_axis(rows), along_one_axis(columns)
    return Transforms(np.kron(down.A_T, across.A_T), np.kron(down.G, across.G), np.kron(down.B_T, across.B_T))


@cache
def along_one_axis(outputs: int) -> Transforms:
    """The Toom-Cook method: evaluate two polynomials at some points, multiply there, and interpolate.

    The paper's points are small whole numbers, which spare multiplications in a hand-written kernel. A matrix product
    costs the same for any, so these are spread evenly over the projective line, which loses far less in rounding.
    """
    points = outputs + KERNEL - 1
    angles = np.arange(points)[:, None] * np.pi / points

    def evaluation(coefficients: int) -> Array:
        powers = np.arange(coefficients)
        return np.asarray(np.sin(angles) ** powers * np.cos(angles) ** powers[::-1])

    return Transforms(evaluation(outputs).T, evaluation(KERNEL), np.linalg.inv(evaluation(points)).T)

"""Pictures with a photo's statistics, for checks. On noise, a trained model's outputs can be near 0 everywhere."""

import numpy as np

from zoo.base.arrays import Array

_OBJECTS = 12
_GRAIN = 4.0  # in grey levels


def photo_like(count: int, size: tuple[int, int], channels: int, seed: int = 0) -> Array:
    """(count, height, width, channels), from 0 to 255: shaded shapes with sharp edges and texture, and some grain."""
    rng = np.random.default_rng(seed)
    return np.stack([_draw_picture(rng, size, channels) for _ in range(count)])


def _draw_picture(rng: np.random.Generator, size: tuple[int, int], channels: int) -> Array:
    height, width = size
    y = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    x = np.linspace(0, 1, width, dtype=np.float32)[None, :]
    picture = _paint_surface(rng, y, x, channels)
    for _ in range(_OBJECTS):
        centre_y, centre_x = rng.uniform(0, 1, 2)
        half_height, half_width = rng.uniform(0.04, 0.3, 2)
        roundness = rng.choice([1, 2, 8])  # a diamond, an ellipse, or nearly a box
        down, across = np.abs(y - centre_y) / half_height, np.abs(x - centre_x) / half_width
        inside = down**roundness + across**roundness < 1
        picture[inside] = _paint_surface(rng, y, x, channels)[inside]
    return np.clip(picture + rng.normal(0, _GRAIN, picture.shape), 0, 255).astype(np.float32)


def _paint_surface(rng: np.random.Generator, y: Array, x: Array, channels: int) -> Array:
    """(height, width, channels): one colour, under a smooth light, with stripes."""
    colour = rng.uniform(40, 215) + rng.normal(0, 35, channels)
    slope_y, slope_x = rng.normal(0, 60, 2)
    waves_y, waves_x = rng.normal(0, 80, 2)
    light = slope_y * (y - 0.5) + slope_x * (x - 0.5) + rng.uniform(0, 20) * np.sin(waves_y * y + waves_x * x)
    return np.asarray(light[..., None] + colour, np.float32)

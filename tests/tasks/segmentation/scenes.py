"""Pictures whose colours tell their classes, and a model that reads them."""

import numpy as np
from attrs import evolve
from PIL import Image

import zoo
from zoo.graph.spec import UNSCALED
from zoo.graph.task_records import Segmentation
from zoo.loading.reference import Loaded

COLOURS = np.uint8([[200, 40, 40], [40, 200, 40], [40, 40, 200], [128, 128, 128]])
NAMES = ("red", "green", "blue")
UNLABELLED = 3
TINY = {"backbone": {"name": "resnet18", "stages": [1, 1], "width": 4}, "widths": [8, 8]}


def draw_mask(seed, size=(48, 64), cell=8):
    cells = np.random.default_rng(seed).choice(4, [-(-side // cell) for side in size], p=[0.5, 0.25, 0.15, 0.1])
    return cells.repeat(cell, 0).repeat(cell, 1)[: size[0], : size[1]].astype(np.uint8)


def write(folder):
    for split, seeds in {"train": range(8), "val": range(8, 11)}.items():
        for part in ("images", "masks"):
            (folder / part / split).mkdir(parents=True)
        for seed in seeds:
            mask = draw_mask(seed, (48, 64) if seed % 3 else (56, 40))
            Image.fromarray(COLOURS[mask]).save(folder / f"images/{split}/{seed}.png")
            Image.fromarray(mask).save(folder / f"masks/{split}/{seed}.png")
    return folder


def colour_reader(input_size=(48, 64), labels=NAMES, **preprocessing):
    """Each class's logit is one of the picture's channels."""
    g = zoo.Builder(input_size)
    graph = g.finish(g.conv("head", g.input, 3, 1))
    spec = zoo.ModelSpec(graph, Segmentation(), evolve(UNSCALED, **preprocessing), labels)
    return Loaded(spec, {"head.weight": np.eye(3, dtype=np.float32)[..., None, None]})

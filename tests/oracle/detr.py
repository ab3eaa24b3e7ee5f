"""The inputs that make_detr.py and the tests both make, and what that script wrote."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests.oracle import noise

RECORDS = Path(__file__).with_name("detr.json.gz")
ARRAYS = Path(__file__).with_name("detr.npz")

LAYERS, QUERIES, CLASSES = 3, 12, 5
BOX_COUNTS = {"usual": (3, 0, 1), "empty": (0, 0), "crowded": (12, 30, 11)}  # of each picture of a batch


@cache
def records():
    return json.loads(gzip.decompress(RECORDS.read_bytes()))


@cache
def expected():
    return dict(np.load(ARRAYS))


def save_folder(folder, record, config=None, processor=None):
    """As transformers saved it, with these entries changed. Returns the weights."""
    weights = noise.steady_weights(record["shapes"])
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    for name, changes in (("config.json", config), ("preprocessor_config.json", processor)):
        (folder / name).write_text(json.dumps(record[name] | (changes or {})))
    return weights


def loss_inputs(case):
    """Logits and boxes by layer, and targets that are padded with zeros."""
    counts = np.array(BOX_COUNTS[case])
    shape = (len(counts), max(*counts, 1))
    is_true = np.float32(np.arange(shape[1]) < counts[:, None])
    low = noise.uniform(f"{case} low", (*shape, 2), 0, 0.6)
    corners = np.concatenate([low, low + noise.uniform(f"{case} size", (*shape, 2), 0.02, 0.4)], 2)
    labels = np.floor(noise.uniform(f"{case} labels", shape, 0, CLASSES))
    logits = noise.uniform(f"{case} logits", (LAYERS, len(counts), QUERIES, CLASSES + 1), -4, 4)
    boxes = noise.uniform(f"{case} boxes", (LAYERS, len(counts), QUERIES, 4), 0.05, 0.8)
    return logits, boxes, {"boxes": corners * is_true[..., None], "labels": labels * is_true, "scores": is_true}


def picture_sizes():
    """(width, height)."""
    edges = [(800, 800), (1333, 800), (1334, 800), (800, 1335), (1332, 400), (1333, 5), (1, 1)]
    return [*edges, *map(tuple, noise.uniform("sizes", (300, 2), 10, 3000).astype(int).tolist())]

"""Batches of arrays in memory, without a run around them."""

import os

import numpy as np

import zoo
from zoo.data.dataset import Dataset, ListedExamples
from zoo.tasks.lookup import named
from zoo.training.batches import Batches
from zoo.training.recipe import from_flat

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a newer release
import albumentations as A

__all__ = ["A", "batches_of", "classifier", "detector", "noisy_pictures", "only_batch"]


def classifier(channels=3, size=32, **preprocessing):
    """One whose inputs are the pixels themselves."""
    preprocessing = {"scale": 1, "mean": [0], "std": [1], "resize": "crop", "crop_fraction": 0.875} | preprocessing
    options = {"input_size": size, "in_channels": channels, "num_classes": 4, "preprocessing": preprocessing}
    return zoo.describe("resnet_cifar20", depth=8, width=4, **options)


def detector(resize="stretch"):
    preprocessing = {"scale": 1, "mean": [0], "std": [1], "resize": resize}
    return zoo.describe("yolov3_tiny", input_size=(96, 128), num_classes=4, preprocessing=preprocessing)


def noisy_pictures(count=4, shape=(40, 48, 3)):
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)


def batches_of(spec, pictures, targets=None, transform=None, workers=1, rank=0, **fields):
    """By default each step takes all of the pictures, and picture i has class i."""
    task = "detection" if spec.name.startswith("yolo") else "classification"
    targets = np.arange(len(pictures)) % 4 if targets is None else targets
    dataset = Dataset("arrays", ListedExamples(pictures, targets), tuple("abcd"))
    recipe = from_flat({"model": spec.name, "data": "arrays", "task": task, "batch_size": len(pictures)} | fields)
    sizes = recipe.augmentation.input_sizes(spec)
    return Batches(dataset, named(task)(spec), recipe, sizes, "NHWC", workers, rank, transform)


def only_batch(batches, step=0):
    (batch,) = batches.of_step(step).batches
    return batch

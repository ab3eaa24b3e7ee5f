"""A whole task in one file: a picture's hue, as a point on the colour circle. `120-a.png` has a hue of 120 degrees."""

import math
from pathlib import Path
from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.evidence import DataKind, Evidence, Label, Reader, Strength
from zoo.data.sequences.targets import encode_numbers
from zoo.data.split_names import WHOLE
from zoo.graph.task_records import Classification, TaskRecord
from zoo.graph.values import vector_type
from zoo.tasks.results import Answer, Prediction, Scores
from zoo.tasks.task import Task

AXES = ("cos", "sin")


@frozen
class Hue(TaskRecord):
    SINCE_VERSION: ClassVar[int] = 2

    tolerance: float = 30.0


@frozen
class HueSettings:
    radius: float = 1.0


def find_in_file_names(source):
    paths = list(map(Path, source.folder.image_paths()))
    degrees = np.array([float(path.name.partition("-")[0]) for path in paths])
    dataset = Dataset(str(source.path), ListedExamples(list(map(str, paths)), degrees), AXES)
    return Evidence(Strength.WEAK, lambda: {WHOLE: dataset})


def to_degrees(point):
    return math.degrees(math.atan2(point[1], point[0])) % 360


class HueTask(Task):
    NAME = "hue"
    RECORDS = (Hue,)
    ADOPTS = (Classification,)
    DATA = DataKind(
        (Reader("names", find_in_file_names),),
        "pictures that are named after their hue",
        lambda degrees, axes: [Label(f"{degrees} degrees")],
        encode_numbers,
    )
    METRIC = "near"
    SETTINGS = HueSettings

    def check_model(self):
        if self.spec.graph.output_types != (vector_type(2),):
            raise ZooError(f"{self.spec.name} must give two numbers.")

    @classmethod
    def presets(cls):
        course = {"batch_size": 8, "epochs": 12, "validate_every": 12}
        return {"hue": course | {"crop": "none", "learning_rate": 0.02, "head_rate": 1}}

    def align(self, dataset):
        return dataset

    @classmethod
    def prepare_model(cls, spec, weights, train, seed):
        return evolve(spec, task=Hue(tolerance=45.0), labels=AXES, label_ids=()), weights

    def encode_target(self, target, frame, size):
        return {"point": np.float32([math.cos(math.radians(target)), math.sin(math.radians(target))])}

    def sample_targets(self):
        return self.encode_target(0, None, None)

    def loss(self, settings, data_format):
        def terms(xp, outputs, targets):
            errors = outputs[0] - targets["point"] * settings.radius
            return {"across": xp.mean(errors[:, 0] * errors[:, 0]), "down": xp.mean(errors[:, 1] * errors[:, 1])}

        return Loss(terms, {"point": (2,)})

    def answer(self, outputs, frame, keep):
        return Answer((Prediction(0, "hue", to_degrees(outputs[0])),))

    def scorer(self, dataset, keep):
        return NearScorer(self.spec.task.tolerance)


class NearScorer:
    def __init__(self, tolerance):
        self.tolerance = tolerance
        self.is_near = []

    def add(self, outputs, frames, targets):
        for point, degrees in zip(outputs[0], targets, strict=True):
            self.is_near.append(abs((to_degrees(point) - degrees + 180) % 360 - 180) <= self.tolerance)

    def result(self):
        return Scores({"near": float(np.mean(self.is_near))})

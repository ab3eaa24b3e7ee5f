"""Write a model with random weights for the contenders: plain_files.py MODEL FOLDER [onnx] [paddle].

The exports are those of `zoo.export`, less its check, which would take longer than the timing.
"""

import sys
from pathlib import Path

from attrs import evolve

import zoo
from zoo.backends import lookup as backends
from zoo.backends.export_format import Artifact
from zoo.graph.initializers import lively_weights
from zoo.graph.optimize import for_inference

NAMES = {"onnx": "model.onnx", "paddle": "paddle"}


def main(model: str, folder: str, *formats: str) -> None:
    spec = zoo.describe(model)
    weights = lively_weights(spec.graph)
    zoo.convert(weights, Path(folder, "model.safetensors"), model)
    graph, weights = for_inference(spec.graph, weights)
    for name in formats:
        artifact = Artifact(evolve(spec, graph=graph), weights, "NCHW", free_size=False)
        backends.export_format(name).write(Path(folder, NAMES[name]), artifact)


if __name__ == "__main__":
    main(*sys.argv[1:])

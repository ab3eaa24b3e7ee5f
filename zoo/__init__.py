"""twinzoo: vision models described once, and built natively for TensorFlow and PaddlePaddle."""

import importlib

from zoo.api import build, describe, get_weights, list_models, load, load_weights, save
from zoo.conversion.convert import convert
from zoo.errors import ZooError
from zoo.graph.builder import Builder
from zoo.inference.predictor import Predictor
from zoo.inference.verify import verify
from zoo.process import tune_cpu
from zoo.registry import register
from zoo.spec import ModelSpec, Preprocessing
from zoo.training.evaluation import evaluate
from zoo.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Builder",
    "ModelSpec",
    "Predictor",
    "Preprocessing",
    "ZooError",
    "build",
    "convert",
    "describe",
    "evaluate",
    "get_weights",
    "list_models",
    "load",
    "load_weights",
    "register",
    "save",
    "train",
    "tune_cpu",
    "verify",
]


def __getattr__(name: str) -> object:
    """`zoo.tf` and `zoo.paddle` load their framework on first use."""
    from zoo import backend

    if name not in backend.FRAMEWORKS:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    backend.load(name)
    return importlib.import_module(f"zoo.{name}")

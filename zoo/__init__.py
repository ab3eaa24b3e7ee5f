"""twinzoo: vision models described once, and built natively for TensorFlow and PaddlePaddle."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoo.api import build, describe, get_weights, load, load_weights, save
    from zoo.base.errors import ZooError
    from zoo.base.process import tune_cpu
    from zoo.conversion.convert import convert
    from zoo.evaluation.evaluate import evaluate
    from zoo.exporting.export import export
    from zoo.graph.builder import Builder
    from zoo.graph.spec import ModelSpec, Preprocessing
    from zoo.inference.drawing import draw
    from zoo.inference.predictor import Predictor
    from zoo.inference.verify import verify
    from zoo.registry import list_models, register
    from zoo.training.bench import bench
    from zoo.training.run import train

__version__ = "0.1.0"
__all__ = [
    "Builder",
    "ModelSpec",
    "Predictor",
    "Preprocessing",
    "ZooError",
    "bench",
    "build",
    "convert",
    "describe",
    "draw",
    "evaluate",
    "export",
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

# Each name is imported on first use, so that `import zoo` costs nothing.
_HOMES = {
    **dict.fromkeys(["build", "describe", "get_weights", "load", "load_weights", "save"], "api"),
    **dict.fromkeys(["list_models", "register"], "registry"),
    **dict.fromkeys(["ModelSpec", "Preprocessing"], "graph.spec"),
    "Builder": "graph.builder",
    "Predictor": "inference.predictor",
    "ZooError": "base.errors",
    "convert": "conversion.convert",
    "draw": "inference.drawing",
    "evaluate": "evaluation.evaluate",
    "export": "exporting.export",
    "bench": "training.bench",
    "train": "training.run",
    "tune_cpu": "base.process",
    "verify": "inference.verify",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(importlib.import_module(f"zoo.{_HOMES[name]}"), name)
    if name not in ("tf", "paddle"):
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    importlib.import_module("zoo.backends.lookup").load(name)  # explains a framework that is missing
    return importlib.import_module(f"zoo.{name}")


def __dir__() -> list[str]:
    return [*__all__, "paddle", "tf"]

"""What every format reader returns."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from attrs import field, frozen

from zoo.graph.arrays import Array
from zoo.spec import ModelSpec, Preprocessing


@frozen
class Layout:
    """How a source lays out its kernels, and the order in which it flattens a map. None: to be told from the shapes."""

    conv: Literal["OIHW", "HWIO"] | None = None
    dense: Literal["out_in", "in_out"] | None = None
    flatten: Literal["CHW", "HWC"] | None = None


CANONICAL = Layout("OIHW", "out_in", "CHW")
PADDLE = Layout("OIHW", "in_out", "CHW")
TENSORFLOW = Layout("HWIO", "in_out", "HWC")


@frozen(eq=False)
class Checkpoint:
    """Named tensors as their source holds them. `origin` names the source in messages."""

    origin: str
    format: str
    tensors: dict[str, Array] = field(repr=False)
    layout: Layout = Layout()
    ordered: bool = False  # whether the tensors come in the order that their layers were made
    spec: ModelSpec | None = field(default=None, repr=False)  # the model that the tensors are for, if we know it
    cfg: dict[str, Any] = field(factory=dict)  # the fields of its family that the tensors fix
    trunk_only: bool = False
    preprocessing: Preprocessing | None = None  # where a file without a spec says it
    path: Path | None = None
    keras_config: dict[str, Any] | None = field(default=None, repr=False)
    left_out: dict[str, str] = field(factory=dict, repr=False)  # what is not a weight, and why
    averaged: dict[str, Array] = field(factory=dict, repr=False)  # moving averages, under their weights' names
    training: tuple[Any, dict[str, dict[str, Array]]] | None = field(
        default=None, repr=False
    )  # a run's record and slots


def is_real(array: Array) -> bool:
    """Whether it holds floating-point numbers, bfloat16 included."""
    return bool(np.issubdtype(array.dtype, np.floating) or array.dtype.name == "bfloat16")

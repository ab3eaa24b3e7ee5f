"""What every format reader returns."""

import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from attrs import field, frozen

from zoo.base.arrays import Array, Weights, narrowed
from zoo.base.errors import ZooError, abridge, unknown
from zoo.graph.int8 import Int8Model
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.weights.foreign import ForeignModel
from zoo.weights.namings import Naming, recognise

log = logging.getLogger(__name__)

# Why an entry of a source is left out.
MOVING_AVERAGE = "a moving average"
OPTIMIZER_STATE = "optimizer state"
NOT_A_WEIGHT = "not a weight"

_STORED_TYPES = ("float32", "float16", "bfloat16")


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
    """Named tensors as their source holds them, and all that the source says about them."""

    origin: str  # names the source in messages
    format: str
    tensors: dict[str, Array] = field(repr=False)
    layout: Layout = Layout()
    ordered: bool = False  # whether the tensors come in the order that their layers were made
    path: Path | None = None  # the file that was read

    spec: ModelSpec | None = field(default=None, repr=False)  # the model that the tensors are for, if it is ours
    foreign: ForeignModel | None = field(default=None, repr=False)  # or else, if another tool describes it
    int8: Int8Model | None = field(default=None, repr=False)  # what the tensors were worked out from
    cfg: dict[str, Any] = field(factory=dict)  # the fields of its family that the tensors fix
    preprocessing: Preprocessing | None = None  # where a file without a spec says it
    metadata: dict[str, str] = field(factory=dict, repr=False)  # the text entries of a foreign model's file
    obstacle: str | None = None  # why there is no `spec`, although the source describes a model
    trunk_only: bool = False

    flat_kernels: bool = False  # whether conv kernels come without their shapes
    # For a file of bare numbers: cuts them into a model's tensors, and says whether they end after its backbone.
    cut: Callable[[ModelSpec], tuple[Weights, bool]] | None = field(default=None, repr=False)

    left_out: dict[str, str] = field(factory=dict, repr=False)  # what is not a weight, and why
    averaged: dict[str, Array] = field(factory=dict, repr=False)  # moving averages, under their weights' names
    training: tuple[Any, dict[str, Weights]] | None = field(default=None, repr=False)  # a run's record and slots

    @cached_property
    def naming(self) -> Naming | None:
        return recognise(self.tensors)

    @property
    def implied_fields(self) -> dict[str, Any]:
        """The cfg fields that the library which named the tensors trains with."""
        return self.naming.cfg if self.naming else {}

    @property
    def known_preprocessing(self) -> Preprocessing | None:
        """That of the source's own model, or what the source says, or what its naming implies."""
        if self.spec:
            return self.spec.preprocessing
        return self.preprocessing or (self.naming.preprocessing if self.naming else None)


def is_real(array: Array) -> bool:
    """Whether it holds floating-point numbers, bfloat16 included."""
    return bool(np.issubdtype(array.dtype, np.floating) or array.dtype.name == "bfloat16")


def stored_as(weights: Weights, dtype: object) -> Weights:
    """The weights in the type that the user asked a file to have; None leaves them as they are."""
    if dtype is None:
        return weights
    if dtype == "int8":
        raise ZooError('int8 must be calibrated. Use zoo.convert(model, path, dtype="int8", calibrate=pictures).')
    if dtype not in _STORED_TYPES:
        raise unknown("dtype", dtype, _STORED_TYPES)
    result = narrowed(weights, str(dtype))
    if wide := [name for name, array in result.items() if array.dtype.name != dtype]:
        log.warning("these stay float32, since they would overflow %s: %s.", dtype, abridge(wide))
    return result

"""One use of a Keras layer, as its converter sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import define, field

from zoo.base.arrays import Array
from zoo.base.errors import abridge
from zoo.importers.keras.config import leaves
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.naming import claim_name, safe_name
from zoo.importers.tracing.program import REQUIRED, check_choice
from zoo.importers.tracing.shapes import moveaxis
from zoo.importers.tracing.tensor import Operand, Tensor
from zoo.weights.mapping import Row

# The options that cannot change what a layer computes in inference, in float32.
_INERT_KEYS = frozenset((
    "name", "trainable", "dtype", "autocast", "training", "seed", "noise_shape", "rng_type", "force_generator",
    "batch_input_shape", "batch_shape", "input_shape", "input_dtype", "synchronized", "fused", "virtual_batch_size",
    "renorm", "renorm_clipping", "renorm_momentum", "bounding_box_format", "flash_attention",
))  # fmt: skip
_INERT_SUFFIXES = ("_initializer", "_regularizer", "_constraint")


@define
class Context:
    """What the calls of one trace share."""

    channels_last: bool  # of the picture
    legacy: bool  # from Keras 2
    labels: set[str]
    rows: list[Row] = field(factory=list)  # for what becomes no tensor of ours


@define
class Call:
    """A converter must ask for every argument, option and variable, or the layer is refused.

    `options` are the layer's config and the call's keyword arguments. `variables` are in Keras's order, by their names
    below the layer's.
    """

    context: Context
    path: list[str]
    arguments: list[Any]
    options: dict[str, Any]
    variables: dict[str, Array]
    _read: set[str] = field(factory=set, init=False)
    _label: str = field(default="", init=False)

    def begin(self, part: str | None = None) -> None:
        """The next nodes go by the layer's name, or with a `part`, by a new name that ends in that."""
        label = self._label
        if part is not None or not label:
            label = claim_name(".".join(map(safe_name, self.path)) + (part or ""), self.context.labels)
        if part is None:
            self._label = label
        current().begin(label)
        current().forget_made()

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        self._read.add(key)
        if default is REQUIRED and key not in self.options:
            raise Unsupported(f"lacks the option {key}")
        return self.options.get(key, default)

    def choose(self, key: str, *allowed: Any) -> Any:
        """An option that must be one of these. The first is its default."""
        return check_choice(key, self.get(key, allowed[0]), allowed)

    def ignore(self, *keys: str) -> None:
        self._read.update(keys)

    def argument(self, key: str, default: Any = REQUIRED) -> Any:
        """The next positional argument, or else the option of this name."""
        return self.arguments.pop(0) if self.arguments else self.get(key, default)

    def operand(self, key: str = "inputs") -> Operand:
        return as_operand(self.argument(key))

    def operands(self, key: str = "inputs") -> list[Operand]:
        value = self.argument(key)
        return list(map(as_operand, value if isinstance(value, list) else [value]))

    def variable(self, scope: str = "") -> Array:
        """The next one of those whose names start so."""
        name = next((name for name in self.variables if name.startswith(scope)), None)
        if name is None:
            raise Unsupported("has fewer weights in the file than its config needs")
        return self.variables.pop(name)

    def variable_if(self, key: str) -> Array | None:
        return self.variable() if self.get(key, True) else None

    @property
    def channel_axis(self) -> int:
        return 1 if self.choose("data_format", None, "channels_last", "channels_first") == "channels_first" else -1

    def with_channels_first(self, x: Operand, compute: Callable[[Operand], Operand]) -> Operand:
        return moveaxis(compute(moveaxis(x, self.channel_axis, 1)), 1, self.channel_axis)

    def check_all_read(self) -> None:
        unread = [key for key, value in self.options.items() if key not in self._read and not _is_inert(key, value)]
        if unread:
            raise Unsupported(f"has options that we do not understand: {abridge(sorted(unread))}")
        if self.arguments:
            raise Unsupported("is called with more arguments than we understand")
        if self.variables:
            raise Unsupported(f"has more weights in the file than its config needs: {abridge(self.variables)}")


Converter = Callable[[Call], Operand | list[Operand]]


def _is_inert(key: str, value: Any) -> bool:
    if key.endswith("mask") or key == "quantization_config":
        return all(leaf is None for leaf in leaves(value))
    return key in _INERT_KEYS or key.endswith(_INERT_SUFFIXES)


def as_operand(value: Any) -> Operand:
    return value if isinstance(value, Tensor | np.ndarray) else np.asarray(value, np.float64)


def as_list(value: Any, count: int = 1) -> list[Any]:
    """Keras takes one value for as many equal ones as it needs."""
    return value if isinstance(value, list) else [value] * count

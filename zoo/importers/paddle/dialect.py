"""What the readers of Paddle's two dialects have in common."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from zoo.importers.paddle.tensors import Declared
from zoo.importers.tracing.program import Step

# Ops of no computing, between tensors and a list of them.
PACK, UNPACK = "builtin.combine", "builtin.split"
_ROUND_WHOLE_NUMBERS = ("divide", "scale", "mean", "pow", "elementwise_pow")
_DIFFER_IN_TRAINING = ("batch_norm", "sync_batch_norm", "dropout")


class Dialect(Protocol):
    """A program's file, parsed. Each name stands for one value."""

    suffix: str  # by which Paddle tells the dialect
    steps: list[Step]
    inputs: dict[str, Declared]
    outputs: list[str]
    stored: dict[str, Declared]  # the tensors in its file of weights

    def cut(self, steps: Sequence[Step], inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        """The file with only these ops. It still declares all that is stored, so the same weights fit it."""


def settle_attributes(kind: str, attributes: dict[str, Any], output_type: Callable[[], str]) -> dict[str, Any]:
    """With "whole" where the type of its numbers matters, and without "is_test" where that only spares memory."""
    settled = {key: value for key, value in attributes.items() if key != "is_test" or kind in _DIFFER_IN_TRAINING}
    return settled | {"whole": "int" in output_type()} if kind in _ROUND_WHOLE_NUMBERS else settled


def in_stream_order(stored: Mapping[str, Declared]) -> list[Declared]:
    return [stored[name] for name in sorted(stored)]

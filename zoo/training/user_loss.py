"""A user's `loss(outputs, targets)` in the place of a task's."""

import inspect
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.tasks.task import Task

log = logging.getLogger(__name__)


def check_loss(function: Callable[..., Any]) -> None:
    """Keras's losses take the same two arguments the other way round, and would compute nonsense without a word."""
    with suppress(ValueError):  # a function without a signature
        first = next(iter(inspect.signature(function).parameters), None)
        if first in ("y_true", "target", "targets", "label", "labels"):
            raise ZooError(
                f"loss is called as loss(outputs, targets), and this one takes {first} first. Swap them, as in "
                "`lambda outputs, targets: keras_loss(targets, outputs)`. A Keras loss also needs from_logits=True."
            )


def adopt_loss(function: Callable[[Any, Any], Any], task: Task, own: Loss) -> Loss:
    """`own` is the task's loss, whose targets the function gets."""

    def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        value = _call(function, *task.loss_arguments(xp, outputs, targets))
        if not isinstance(value, type(outputs[0])):
            raise ZooError(
                f"loss returned {type(value).__name__}, which has no gradient. Compute it with the backend's own "
                "functions, and return their tensor."
            )
        if math.prod(value.shape) != 1:
            raise ZooError(f"loss returned the shape {tuple(value.shape)}, and not one number. Return its mean.")
        return {"loss": xp.tensor(xp.reshape(value, []), outputs[0])}

    # A trace would freeze the function's Python state, such as a weight that a callback changes.
    return Loss(terms, own.target_shapes, is_traceable=False)


def _call(function: Callable[[Any, Any], Any], outputs: Any, targets: Any) -> Any:
    """What it raises passes through. The usual cause is a loss that wants indices, whose error hides that."""
    try:
        return function(outputs, targets)
    except Exception:
        if hasattr(targets, "shape") and tuple(targets.shape) == tuple(outputs.shape):
            log.warning(
                "loss failed on outputs %s and targets %s. The targets are floats, and no indices of classes: Paddle's "
                "cross entropy needs soft_label=True, and Keras's must not be the sparse one.",
                tuple(outputs.shape),
                tuple(targets.shape),
            )
        raise

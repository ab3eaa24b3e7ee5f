"""Losses, as means over the batch. The outputs come first, as in Paddle; Keras's `compile` passes them second."""

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Tensor, TensorOps


def cross_entropy(xp: TensorOps, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """Softmax cross-entropy. `targets` are indices, (batch,) or (batch, 1), or probabilities, (batch, classes)."""
    if not 0 <= smoothing <= 1:
        raise ZooError(f"smoothing must be between 0 and 1, not {smoothing}.")
    targets, logits = xp.tensor(targets), xp.tensor(logits)
    classes, shape = logits.shape[-1], tuple(targets.shape)
    if len(logits.shape) != 2 or classes < 2 or shape[1:] not in ((), (1,), (classes,)):
        raise ZooError(
            f"cross_entropy takes logits of (batch, classes) and then targets, not {tuple(logits.shape)} and {shape}."
        )
    if shape[1:] != (classes,):
        targets = xp.one_hot(xp.reshape(targets, [-1]), classes)
    targets = xp.tensor(targets, logits) * (1 - smoothing) + smoothing / classes
    return -xp.mean(xp.sum(targets * xp.log_softmax(logits), -1))


def mean_squared_error(xp: TensorOps, outputs: Tensor, targets: Tensor) -> Tensor:
    errors = _errors(xp, outputs, targets)
    return xp.mean(errors * errors)


def mean_absolute_error(xp: TensorOps, outputs: Tensor, targets: Tensor) -> Tensor:
    return xp.mean(abs(_errors(xp, outputs, targets)))


def _errors(xp: TensorOps, outputs: Tensor, targets: Tensor) -> Tensor:
    outputs = xp.tensor(outputs)
    targets = xp.tensor(targets, outputs)
    shapes = [[size for size in tuple(each.shape)[1:] if size != 1] for each in (targets, outputs)]
    if shapes[0] != shapes[1]:
        raise ZooError(f"targets of shape {tuple(targets.shape)} do not fit outputs of shape {tuple(outputs.shape)}.")
    # (batch,) against (batch, 1) would otherwise broadcast to a square.
    return xp.reshape(outputs, [-1]) - xp.reshape(targets, [-1])

"""Losses, as means over the batch.

`zoo.tf` and `zoo.paddle` offer the public ones with `xp` filled in, and with the docstring that is written here.
"""

from collections.abc import Sequence

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Tensor, TensorOps


def cross_entropy(xp: TensorOps, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """Compute the softmax cross-entropy. The logits come first, as in Paddle; Keras's `compile` passes them second.

    Args:
        logits: (batch, classes), before any softmax.
        targets: Class indices, (batch,) or (batch, 1); or probabilities, (batch, classes).
        smoothing: The share of each target that is spread evenly over the classes.

    Returns:
        The mean over the batch, as a scalar tensor.

    Raises:
        ZooError: If the shapes do not fit, or the smoothing is not between 0 and 1.

    Example:
        >>> logits = np.zeros((1, 2), "float32")
        >>> round(float(zoo.paddle.cross_entropy(logits, [1])), 3)
        0.693
    """
    if not 0 <= smoothing <= 1:
        raise ZooError(f"smoothing must be between 0 and 1, not {smoothing}.")
    logits = xp.tensor(logits)
    targets = xp.tensor(targets)
    classes = logits.shape[-1]
    target_shape = tuple(targets.shape)
    are_indices = target_shape[1:] in ((), (1,))
    are_probabilities = target_shape[1:] == (classes,)
    if len(logits.shape) != 2 or classes < 2 or not (are_indices or are_probabilities):
        shapes = f"{tuple(logits.shape)} and {target_shape}"
        raise ZooError(f"cross_entropy takes logits of (batch, classes) and then targets, not {shapes}.")
    if are_indices:
        targets = xp.one_hot(xp.reshape(targets, [-1]), classes)  # (batch, classes)
    return weighted_cross_entropy(xp, logits, targets, smoothing)


def weighted_cross_entropy(
    xp: TensorOps, logits: Tensor, probabilities: Tensor, smoothing: float, class_weights: Sequence[float] | None = None
) -> Tensor:
    """An example counts as much as its true class weighs, as under Keras's `class_weight`."""
    classes = logits.shape[-1]
    targets = xp.tensor(probabilities, logits)  # (batch, classes)
    example_weights: Tensor = 1
    if class_weights is not None:
        targets = targets * xp.tensor(class_weights, logits)
        example_weights = xp.reshape(xp.sum(targets, -1), [-1, 1])
    targets = targets * (1 - smoothing) + example_weights * smoothing / classes
    return -xp.mean(xp.sum(targets * xp.log_softmax(logits), -1))


def mean_squared_error(xp: TensorOps, outputs: Tensor, targets: Tensor) -> Tensor:
    """Compute the mean squared error. The outputs come first, as in Paddle; Keras's `compile` passes them second.

    Args:
        outputs: The model's, with the batch first.
        targets: Of the same shape, but for axes of length 1.

    Returns:
        The mean over all numbers, as a scalar tensor.

    Raises:
        ZooError: If the shapes do not fit.

    Example:
        >>> float(zoo.paddle.mean_squared_error(np.float32([[1], [4]]), [2.0, 1.0]))
        5.0
    """
    errors = _subtract_targets(xp, outputs, targets)
    return xp.mean(errors * errors)


def mean_absolute_error(xp: TensorOps, outputs: Tensor, targets: Tensor) -> Tensor:
    """Compute the mean absolute error. The outputs come first, as in Paddle; Keras's `compile` passes them second.

    Args:
        outputs: The model's, with the batch first.
        targets: Of the same shape, but for axes of length 1.

    Returns:
        The mean over all numbers, as a scalar tensor.

    Raises:
        ZooError: If the shapes do not fit.

    Example:
        >>> float(zoo.paddle.mean_absolute_error(np.float32([[1], [4]]), [2.0, 1.0]))
        2.0
    """
    return xp.mean(abs(_subtract_targets(xp, outputs, targets)))


def _subtract_targets(xp: TensorOps, outputs: Tensor, targets: Tensor) -> Tensor:
    outputs = xp.tensor(outputs)
    targets = xp.tensor(targets, outputs)
    if _squeezed_shape(targets) != _squeezed_shape(outputs):
        raise ZooError(f"targets of shape {tuple(targets.shape)} do not fit outputs of shape {tuple(outputs.shape)}.")
    # Flat, because (batch,) against (batch, 1) would broadcast to a square.
    return xp.reshape(outputs, [-1]) - xp.reshape(targets, [-1])


def _squeezed_shape(x: Tensor) -> list[int]:
    """The shape of one example, less the axes of length 1."""
    return [size for size in tuple(x.shape)[1:] if size != 1]

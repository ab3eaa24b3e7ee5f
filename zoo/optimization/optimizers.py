"""The optimizers' arguments. Each backend joins these classes to its own native base."""

from collections.abc import Callable, Mapping
from typing import Any

from zoo.base.schema import structure
from zoo.optimization.updates import Rule


class _Optimizer:
    # The native base supplies it. It takes the rule, the learning rate, the weight decay and the parameters.
    _setup: Callable[[Rule, Any, float | Mapping[str, float], Any], None]

    def _make_rule(self, **fields: object) -> Rule:
        return structure(fields, Rule, type(self).__name__)


class SGD(_Optimizer):
    """Stochastic gradient descent, as the backend's own optimizer. It takes the same steps on both.

    velocity = momentum * velocity + gradient; weight -= rate * velocity.

    Args:
        learning_rate: A number, or a `Schedule`.
        parameters: A model, or a list of its variables. Keras can do without.
        momentum: From 0 to 1.
        nesterov: Whether to use Nesterov's momentum. It needs a momentum above 0.
        weight_decay: A number for every kernel, or a mapping from name patterns to numbers.
        decoupled: Whether the decay shrinks the weight itself. Otherwise it joins the gradient.
        clip_norm: The gradients are scaled down together, to at most this norm.

    Raises:
        ZooError: For a number out of range, a pattern that matches nothing, or no `parameters` on Paddle.

    Example:
        >>> model = zoo.build("resnet_cifar20", backend="paddle")
        >>> optimizer = zoo.paddle.SGD(0.1, parameters=model, momentum=0.9, weight_decay={"*": 5e-4, "fc": 0})
    """

    def __init__(
        self,
        learning_rate: Any,
        *,
        parameters: Any = None,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float | Mapping[str, float] = 0.0,
        decoupled: bool = False,
        clip_norm: float | None = None,
    ) -> None:
        rule = self._make_rule(
            kind="sgd", momentum=momentum, nesterov=nesterov, decoupled=decoupled, clip_norm=clip_norm
        )
        self._setup(rule, learning_rate, weight_decay, parameters)


class Adam(_Optimizer):
    """Adam (Kingma and Ba, 2015), as the backend's own optimizer. It takes the same steps on both.

    The weight decay joins the gradient, as an L2 penalty would.

    Args:
        learning_rate: A number, or a `Schedule`.
        parameters: A model, or a list of its variables. Keras can do without.
        betas: The decay of the gradient's mean, and of its square's.
        epsilon: Added to the root of the corrected mean square.
        weight_decay: A number for every kernel, or a mapping from name patterns to numbers.
        clip_norm: The gradients are scaled down together, to at most this norm.

    Raises:
        ZooError: For a number out of range, a pattern that matches nothing, or no `parameters` on Paddle.

    Example:
        >>> model = zoo.build("resnet_cifar20", backend="paddle")
        >>> optimizer = zoo.paddle.Adam(1e-3, parameters=model, clip_norm=1.0)
    """

    _decoupled = False

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        *,
        parameters: Any = None,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float | Mapping[str, float] = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        rule = self._make_rule(
            kind="adam", betas=betas, epsilon=epsilon, decoupled=self._decoupled, clip_norm=clip_norm
        )
        self._setup(rule, learning_rate, weight_decay, parameters)


class AdamW(Adam):
    """Adam with decoupled decay (Loshchilov and Hutter, 2019): weight *= 1 - rate * weight_decay.

    Args:
        learning_rate: A number, or a `Schedule`.
        parameters: A model, or a list of its variables. Keras can do without.
        betas: The decay of the gradient's mean, and of its square's.
        epsilon: Added to the root of the corrected mean square.
        weight_decay: A number for every kernel, or a mapping from name patterns to numbers.
        clip_norm: The gradients are scaled down together, to at most this norm.

    Raises:
        ZooError: For a number out of range, a pattern that matches nothing, or no `parameters` on Paddle.

    Example:
        >>> model = zoo.build("resnet_cifar20", backend="paddle")
        >>> optimizer = zoo.paddle.AdamW(1e-3, parameters=model, weight_decay=0.05)
    """

    _decoupled = True

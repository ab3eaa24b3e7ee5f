"""The optimizers' arguments. Each backend joins these classes to its own native base."""

from collections.abc import Callable, Mapping
from typing import Any

from zoo.base.schema import structure
from zoo.optimization.updates import Rule


class _Front:
    _setup: Callable[[Rule, Any, float | Mapping[str, float], Any], None]  # the native base's

    def _start(
        self, learning_rate: Any, weight_decay: float | Mapping[str, float], parameters: Any, **rule: object
    ) -> None:
        self._setup(structure(rule, Rule, type(self).__name__), learning_rate, weight_decay, parameters)


class SGD(_Front):
    """velocity = momentum * velocity + gradient; weight -= rate * velocity.

    `parameters` is a model or a list of its variables; Keras can do without. `weight_decay` is a number for every
    kernel, or a mapping from name patterns to numbers. It joins the gradient unless it is `decoupled`.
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
        rule = {"momentum": momentum, "nesterov": nesterov, "decoupled": decoupled, "clip_norm": clip_norm}
        self._start(learning_rate, weight_decay, parameters, kind="sgd", **rule)


class Adam(_Front):
    """Adam as in its paper. The arguments are as for `SGD`, and decay joins the gradient."""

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
        rule = {"betas": betas, "epsilon": epsilon, "decoupled": self._decoupled, "clip_norm": clip_norm}
        self._start(learning_rate, weight_decay, parameters, kind="adam", **rule)


class AdamW(Adam):
    """Adam with decoupled decay: weight *= 1 - rate * weight_decay."""

    _decoupled = True

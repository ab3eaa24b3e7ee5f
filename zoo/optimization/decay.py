"""Weight decay by name pattern, and the collection of a model's loss terms."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from zoo.base.errors import ZooError, suggest
from zoo.base.schema import structure
from zoo.base.tensor_ops import NamedVariable, Tensor, TensorOps

Decay = float | dict[str, float]


def matches(name: str, pattern: str) -> bool:
    """A shell-style pattern matches a name, or any scope that holds it: `layer1` matches `layer1.0.conv1.weight`."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def check_patterns(patterns: list[str], names: list[str], argument: str) -> None:
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            advice = suggest(pattern, _list_scopes(names))
            raise ZooError(f"{argument}: {pattern!r} matches nothing in the model. {advice}")


def _list_scopes(names: list[str]) -> list[str]:
    """Each tensor's outermost scope and its layer: `layer1` and `layer1.0.conv1` for `layer1.0.conv1.weight`."""
    outermost = [name.partition(".")[0] for name in names]  # first, so that a list that is cut short has the head
    layers = [name.rpartition(".")[0] for name in names]
    return list(dict.fromkeys(outermost + layers))


def decay_rates(weight_decay: float | Mapping[str, float], variables: list[NamedVariable]) -> list[float]:
    """A rate for each variable. A single number stands for the pattern `*`."""
    checked = structure(weight_decay, Decay, "weight_decay")  # type: ignore[arg-type, var-annotated]
    patterns: dict[str, float] = checked if isinstance(checked, dict) else {"*": checked}
    if min(patterns.values(), default=0) < 0:
        raise ZooError(f"weight_decay must be at least 0, not {min(patterns.values())}.")
    check_patterns(list(patterns), [named.name for named in variables], "weight_decay")
    return [_find_rate(named, patterns) for named in variables]


def _find_rate(named: NamedVariable, patterns: dict[str, float]) -> float:
    """The rate of the last pattern that matches.

    A tensor that is no kernel counts only for a pattern that ends in `bias`, `weight` or the tensor's last name.
    """
    if not named.trainable:
        return 0.0
    last_name = named.name.rpartition(".")[2]
    for pattern, rate in reversed(patterns.items()):
        names_a_tensor = pattern.endswith(("bias", "weight", last_name))
        if matches(named.name, pattern) and (named.kernel or names_a_tensor):
            return rate
    return 0.0


class LossCollection:
    """The named loss terms of one model, with its weight decay as one more.

    That term is rate * sum(w²) / 2, over the decayed tensors. Give the decay here or to the optimizer, not to both.

    Args:
        model: A native model, or a list of its variables.
        weight_decay: A rate for every kernel, or a mapping from name patterns to rates. The last match decides.

    Raises:
        ZooError: For a negative rate, or a pattern that matches nothing.

    Example:
        >>> model = zoo.build("resnet_cifar20", backend="paddle")
        >>> losses = zoo.paddle.LossCollection(model, weight_decay={"*": 5e-4, "fc": 0})
        >>> losses.add("task", 2.0)
        >>> losses.total().backward()
    """

    xp: TensorOps

    def __init__(self, model: Any, weight_decay: float | Mapping[str, float] = 0.0) -> None:
        variables = self.xp.variables(model)
        rates = decay_rates(weight_decay, variables)
        self._decayed = [(named.variable, rate) for named, rate in zip(variables, rates, strict=True) if rate]
        self._terms: dict[str, Tensor] = {}

    def add(self, name: str, value: Tensor) -> None:
        """Set a term. It replaces that name's term of the step before.

        Args:
            name: The term's name.
            value: A scalar tensor, or a number.

        Raises:
            ZooError: For the name `weight_decay`, which is taken.

        Example:
            >>> losses = zoo.paddle.LossCollection(zoo.build("resnet_cifar20", backend="paddle"))
            >>> losses.add("task", 2.0)
        """
        if name == "weight_decay":
            raise ZooError("the collection computes weight_decay itself. Give your term another name.")
        self._terms[name] = value

    def terms(self) -> dict[str, Tensor]:
        """List the terms.

        Returns:
            Those that were added, by name; and `weight_decay`, from the present weights, if any tensor decays.

        Example:
            >>> losses = zoo.paddle.LossCollection(zoo.build("resnet_cifar20", backend="paddle"), 5e-4)
            >>> losses.add("task", 2.0)
            >>> list(losses.terms())
            ['task', 'weight_decay']
        """
        terms = dict(self._terms)
        if self._decayed:
            terms["weight_decay"] = penalty(self.xp, self._decayed)
        return terms

    def total(self) -> Tensor:
        """Add up the terms.

        Returns:
            The scalar to differentiate.

        Example:
            >>> losses = zoo.paddle.LossCollection(zoo.build("resnet_cifar20", backend="paddle"))
            >>> losses.add("task", 2.0)
            >>> losses.add("auxiliary", 0.5)
            >>> losses.total()
            2.5
        """
        return sum(self.terms().values())


def penalty(xp: TensorOps, decayed: list[tuple[Tensor, float]]) -> Tensor:
    """The L2 penalty of (variable, rate) pairs. Its gradient is rate * variable."""
    return sum(xp.sum(variable * variable) * (rate / 2) for variable, rate in decayed)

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
            scopes = dict.fromkeys(
                scope for name in names for scope in (name.partition(".")[0], name.rpartition(".")[0])
            )
            raise ZooError(f"{argument}: {pattern!r} matches nothing in the model. {suggest(pattern, scopes)}")


def decay_rates(weight_decay: float | Mapping[str, float], variables: list[NamedVariable]) -> list[float]:
    """A rate for each variable: that of the last pattern that matches it.

    A tensor that is no kernel counts only for a pattern that ends in `bias`, `weight` or its own last name.
    """
    checked = structure(weight_decay, Decay, "weight_decay")  # type: ignore[arg-type, var-annotated]
    patterns: dict[str, float] = checked if isinstance(checked, dict) else {"*": checked}
    if min(patterns.values(), default=0) < 0:
        raise ZooError(f"weight_decay must be at least 0, not {min(patterns.values())}.")
    check_patterns(list(patterns), [each.name for each in variables], "weight_decay")

    def rate(each: NamedVariable) -> float:
        ends = "bias", "weight", each.name.rpartition(".")[2]
        fitting = [p for p in patterns if matches(each.name, p) and (each.kernel or p.endswith(ends))]
        return patterns[fitting[-1]] if fitting and each.trainable else 0.0

    return list(map(rate, variables))


class LossCollection:
    """Named loss terms of one model. The total adds `weight_decay` * sum(w²) / 2 for each decayed tensor.

    `weight_decay` is a number for every kernel, or a mapping from name patterns to numbers.
    """

    xp: TensorOps

    def __init__(self, model: Any, weight_decay: float | Mapping[str, float] = 0.0) -> None:
        variables = self.xp.variables(model)
        rates = decay_rates(weight_decay, variables)
        self._decayed = [(each.variable, rate) for each, rate in zip(variables, rates, strict=True) if rate]
        self._terms: dict[str, Tensor] = {}

    def add(self, name: str, value: Tensor) -> None:
        """Set a term. It replaces that name's term of the step before."""
        if name == "weight_decay":
            raise ZooError("the collection computes weight_decay itself. Give your term another name.")
        self._terms[name] = value

    def terms(self) -> dict[str, Tensor]:
        decay = {"weight_decay": penalty(self.xp, self._decayed)} if self._decayed else {}
        return self._terms | decay

    def total(self) -> Tensor:
        return sum(self.terms().values())


def penalty(xp: TensorOps, decayed: list[tuple[Tensor, float]]) -> Tensor:
    return sum(xp.sum(variable * variable) * (rate / 2) for variable, rate in decayed)

"""The optimizers' update rules."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.tensor_ops import Tensor, TensorOps


@frozen
class Rule:
    """SGD keeps the rate outside the velocity. Adam is the paper's, with epsilon added to the corrected root."""

    kind: Literal["sgd", "adam"]
    momentum: float = field(default=0.0, validator=within(0, 1))
    nesterov: bool = False
    betas: tuple[float, float] = field(default=(0.9, 0.999), validator=within(0, 0.999999))
    epsilon: float = field(default=1e-8, validator=within(0))
    decoupled: bool = False  # whether decay shrinks the weight itself, or joins the gradient as L2
    clip_norm: float | None = field(default=None, validator=within(1e-12))

    def __attrs_post_init__(self) -> None:
        if self.nesterov and not (self.kind == "sgd" and self.momentum):
            raise ZooError("nesterov needs SGD with a momentum.")

    @property
    def slots(self) -> tuple[str, ...]:
        """The state that it keeps for each weight."""
        return ("first_moment", "second_moment") if self.kind == "adam" else ("velocity",) if self.momentum else ()

    def clipped(self, xp: TensorOps, gradients: list[Tensor]) -> list[Tensor]:
        """The gradients, scaled down together to a norm of at most `clip_norm`."""
        if self.clip_norm is None:
            return gradients
        norm = xp.sqrt(sum(xp.sum(gradient * gradient) for gradient in gradients))
        factor = xp.minimum(xp.tensor(self.clip_norm, norm) / norm, 1.0)
        return [gradient * factor for gradient in gradients]

    def update(
        self,
        xp: TensorOps,
        weight: Tensor,
        gradient: Tensor,
        slots: list[Tensor],
        rate: Tensor,
        count: Tensor,
        decay: float,
    ) -> None:
        """Step one weight and its slots. `count` is this step's number, from 1, as a float64 tensor."""
        rate = xp.tensor(rate, gradient)
        if decay and not self.decoupled:
            gradient = gradient + weight * decay
        if self.kind == "adam":
            new = [
                slot * beta + value * (1 - beta)
                for slot, beta, value in zip(slots, self.betas, (gradient, gradient * gradient), strict=True)
            ]
            first, second = (xp.tensor(1 - xp.tensor(beta, count) ** count, gradient) for beta in self.betas)
            change = new[0] * (rate / first) / (xp.sqrt(new[1] / second) + self.epsilon)
        else:
            new = [velocity * self.momentum + gradient for velocity in slots]
            change = rate * (gradient + new[0] * self.momentum if self.nesterov else new[0] if new else gradient)
        for slot, value in zip(slots, new, strict=True):
            xp.assign(slot, value)
        xp.assign(weight, (weight * (1 - rate * decay) if decay and self.decoupled else weight) - change)

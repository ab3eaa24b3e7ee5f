"""The optimizers' update rules."""

from typing import Literal

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.tensor_ops import Tensor, TensorOps


@frozen
class Rule:
    """How a gradient changes a weight. A saved Keras optimizer's config holds these fields."""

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
        if self.kind == "adam":
            return "first_moment", "second_moment"
        return ("velocity",) if self.momentum else ()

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
            change = self._step_adam(xp, gradient, slots, rate, count)
        else:
            change = self._step_sgd(xp, gradient, slots, rate)
        if decay and self.decoupled:
            xp.assign(weight, weight * (1 - rate * decay) - change)
        else:
            xp.assign(weight, weight - change)

    def _step_sgd(self, xp: TensorOps, g: Tensor, slots: list[Tensor], rate: Tensor) -> Tensor:
        """Update the velocity, and return what to subtract from the weight.

        The rate stays outside the velocity, so a new rate takes full effect at once.
        """
        if not self.momentum:
            return rate * g
        (velocity,) = slots
        v = velocity * self.momentum + g
        xp.assign(velocity, v)
        if self.nesterov:
            return rate * (g + v * self.momentum)
        return rate * v

    def _step_adam(self, xp: TensorOps, g: Tensor, slots: list[Tensor], rate: Tensor, t: Tensor) -> Tensor:
        """Update the moments, and return what to subtract from the weight (Kingma and Ba, 2015, algorithm 1)."""
        first_moment, second_moment = slots
        beta1, beta2 = self.betas
        m = first_moment * beta1 + g * (1 - beta1)
        v = second_moment * beta2 + g * g * (1 - beta2)
        xp.assign(first_moment, m)
        xp.assign(second_moment, v)
        # In float64, as `t` is: float32 keeps few digits of 1 - 0.999.
        m_correction = xp.tensor(1 - xp.tensor(beta1, t) ** t, g)
        v_correction = xp.tensor(1 - xp.tensor(beta2, t) ** t, g)
        rate_m_hat = m * (rate / m_correction)  # rate * m_hat, with the two scalars joined first
        v_hat = v / v_correction
        return rate_m_hat / (xp.sqrt(v_hat) + self.epsilon)

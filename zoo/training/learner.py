"""One step of training, written once over a backend's Trainer."""

import numpy as np

from zoo.backends.lookup import Trainer, WorkerGroup
from zoo.base.arrays import Array, Weights
from zoo.base.tensor_ops import Tensor
from zoo.optimization import averaging
from zoo.optimization.decay import penalty
from zoo.training.preparation import decay_by_tensor
from zoo.training.recipe import Recipe
from zoo.training.state import AVERAGE, State


class Learner:
    def __init__(self, trainer: Trainer, worker_group: WorkerGroup, state: State) -> None:
        self._trainer, self._worker_group, self._xp = trainer, worker_group, trainer.xp
        self._recipe: Recipe = state.progress.recipe
        self._rule, self._graph = self._recipe.rule(), state.spec.graph
        self._decay = decay_by_tensor(self._recipe, state.spec)
        kernels = {self._graph.tensor(head, "weight") for head in self._graph.heads}
        self._penalties = {
            name: rate
            for name, each in self._decay.items()
            if (rate := each * (self._recipe.decay == "loss") + self._recipe.head_penalty * (name in kernels))
        }
        self._statistics = [
            trainer.variables[name] for name, param in self._graph.params.items() if not param.trainable
        ]
        zeros = {name: np.zeros(self._graph.params[name].shape) for name in self._decay}
        starts = dict.fromkeys(self._rule.slots, zeros) | ({AVERAGE: state.weights} if self._recipe.average else {})
        self._slots = {slot: self._variables(state.slots.get(slot, start)) for slot, start in starts.items()}
        self._apply = trainer.compiled(self._update)

    def step(self, batches: list[tuple[Array, Array, int]], rate: float, step: int) -> float:
        """Learn from these (images, targets, dropout seed), and return their loss before the update."""
        loss, gradients = self._mean_gradients(batches)
        if self._worker_group.size > 1:
            # Batch norm sees only this worker's examples. Averaging its statistics keeps the workers' states equal.
            loss, *means = self._worker_group.mean([loss, *gradients.values(), *self._statistics])
            for variable, value in zip(self._statistics, means[len(gradients) :], strict=True):
                self._xp.assign(variable, value)
            gradients = dict(zip(gradients, means, strict=False))
        total = self._apply(
            loss, gradients, self._xp.tensor(np.array(rate, np.float64)), self._xp.tensor(np.array(step, np.float64))
        )
        return float(self._xp.numpy(total))

    def agree(self, flag: bool) -> bool:
        """Whether any worker says so."""
        if self._worker_group.size == 1:
            return flag
        return bool(self._xp.numpy(self._worker_group.mean([self._xp.tensor(np.array([flag], np.float32))])[0])[0])

    def export(self, state: State) -> None:
        """Copy the weights and slots into the state."""
        state.weights = self._arrays(self._trainer.variables)
        state.slots = {slot: self._arrays(variables) for slot, variables in self._slots.items()}

    def _mean_gradients(self, batches: list[tuple[Array, Array, int]]) -> tuple[Tensor, dict[str, Tensor]]:
        loss, gradients = self._trainer.gradients(*batches[0])
        for count, batch in enumerate(batches[1:], 2):
            more_loss, more = self._trainer.gradients(*batch)
            loss = loss + (more_loss - loss) / count
            gradients = {name: mean + (more[name] - mean) / count for name, mean in gradients.items()}
        return loss, gradients

    def _update(self, loss: Tensor, gradients: dict[str, Tensor], rate: Tensor, step: Tensor) -> Tensor:
        xp, recipe, variables, decay = self._xp, self._recipe, self._trainer.variables, self._decay
        heads, in_loss, penalties = self._graph.head_params, recipe.decay == "loss", self._penalties
        loss = loss + penalty(xp, [(variables[name], each) for name, each in penalties.items()])
        gradients = gradients | {name: gradients[name] + variables[name] * each for name, each in penalties.items()}
        for name, gradient in zip(decay, self._rule.clipped(xp, [gradients[name] for name in decay]), strict=True):
            own_rate = rate * recipe.head_rate if name in heads else rate
            slots = [self._slots[slot][name] for slot in self._rule.slots]
            self._rule.update(xp, variables[name], gradient, slots, own_rate, step + 1, 0.0 if in_loss else decay[name])
        if recipe.average:
            averaging.follow(
                xp, [(each, variables[name]) for name, each in self._slots[AVERAGE].items()], recipe.average, step
            )
        return loss

    def _variables(self, weights: Weights) -> dict[str, Tensor]:
        likes = {name: self._trainer.variables[name] for name in weights}
        natives = {name: self._trainer.to_native(weights[name], tuple(like.shape)) for name, like in likes.items()}
        return {
            name: self._xp.variable(self._xp.tensor(np.array(natives[name], order="C"), like))
            for name, like in likes.items()
        }

    def _arrays(self, variables: dict[str, Tensor]) -> Weights:
        shapes = self._graph.params
        return {
            name: self._trainer.to_canonical(self._xp.numpy(each), shapes[name].shape)
            for name, each in variables.items()
        }

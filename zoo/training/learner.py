"""One step of training, written once over a backend's Trainer."""

from collections.abc import Collection

import numpy as np

from zoo.backends.protocol import Trainer, WorkerGroup
from zoo.base.arrays import Array, Weights
from zoo.base.tensor_ops import Tensor
from zoo.optimization import averaging
from zoo.optimization.decay import penalty
from zoo.training.batches import Batch
from zoo.training.state import State
from zoo.training.trained_tensors import TrainedTensors
from zoo.training.workers import average_tensors
from zoo.weights.formats.safetensors import AVERAGE

Variables = dict[str, Tensor]  # under canonical names


class Learner:
    """The trainer may hold only the head of the state's model. Then the other weights stay as they are."""

    def __init__(self, trainer: Trainer, group: WorkerGroup, state: State, tensors: TrainedTensors) -> None:
        self._trainer = trainer
        self._xp = trainer.xp
        self._group = group
        self._graph = state.spec.graph
        self._settings = state.progress.recipe.optimizer
        self._rule = self._settings.rule
        self._decay = tensors.decay
        self._rate_factors = tensors.rate_factors
        self._penalties = self._find_penalties()
        statistics = [name for name, param in self._graph.params.items() if param.kind == "statistic"]
        self._statistics = [trainer.variables[name] for name in statistics if name in trainer.variables]
        self._slots = {slot: self._to_variables(start) for slot, start in self._starting_slots(state).items()}
        self._update = trainer.compiled(self._apply_gradients)

    def step(self, batches: list[Batch], rate: float, step: int) -> float:
        """Learn from these batches, and return their loss before the update."""
        xp = self._xp
        loss, gradients = self._mean_over_batches(batches)
        if self._group.size > 1:
            loss, gradients = self._mean_over_workers(loss, gradients)
        total = self._update(
            loss, gradients, xp.tensor(np.array(rate, np.float64)), xp.tensor(np.array(step, np.float64))
        )
        return float(xp.numpy(total))

    def any_worker(self, flag: bool) -> bool:
        """Whether any worker's flag is set. Every worker must ask, and waits for the others."""
        return bool(self._on_any_worker(np.array([flag]))[0])

    def union_over_workers(self, numbers: Collection[int], bound: int) -> list[int]:
        """The numbers that any worker has, each below `bound`. Every worker must ask."""
        if not self.any_worker(bool(numbers)):
            return []
        is_member = np.isin(np.arange(bound), list(numbers))
        return [int(number) for number in np.flatnonzero(self._on_any_worker(is_member))]

    def same_on_workers(self, digest: bytes) -> bool:
        """Whether all workers have these bytes. Every worker must ask, with as many."""
        bits = np.unpackbits(np.frombuffer(digest, np.uint8)).astype(bool)
        return not np.any(self._on_any_worker(bits) & self._on_any_worker(~bits))

    def copy_into(self, state: State) -> None:
        state.weights = state.weights | self._to_weights(self._trainer.variables)
        state.slots = {slot: self._to_weights(variables) for slot, variables in self._slots.items()}
        if AVERAGE in state.slots:
            state.slots[AVERAGE] = state.weights | state.slots[AVERAGE]

    def _on_any_worker(self, flags: Array) -> Array:
        if self._group.size == 1:
            return flags
        shares = self._group.mean(self._xp.tensor(flags.astype(np.float32)))
        return self._xp.numpy(shares) > 0

    def _find_penalties(self) -> dict[str, float]:
        """The rates of the L2 terms that are part of the loss itself."""
        head_kernels = {self._graph.tensor(head, "weight") for head in self._graph.heads}
        penalties = {}
        for name, decay in self._decay.items():
            rate = decay if self._settings.decay == "loss" else 0.0
            if name in head_kernels:
                rate += self._settings.head_penalty
            if rate:
                penalties[name] = rate
        return penalties

    def _starting_slots(self, state: State) -> dict[str, Weights]:
        """A stopped run's; or else zeros for the optimizer, and the weights themselves for their average."""
        zeros = {name: np.zeros(self._graph.params[name].shape) for name in self._decay}
        fresh = dict.fromkeys(self._rule.slots, zeros)
        if self._settings.average:
            fresh[AVERAGE] = state.weights
        held = self._trainer.variables
        return {
            slot: {name: array for name, array in state.slots.get(slot, start).items() if name in held}
            for slot, start in fresh.items()
        }

    def _mean_over_batches(self, batches: list[Batch]) -> tuple[Tensor, Variables]:
        results = (self._trainer.gradients(batch.images, batch.targets, batch.dropout_seed) for batch in batches)
        mean_loss, means = next(results)
        for count, (loss, gradients) in enumerate(results, 2):
            mean_loss = mean_loss + (loss - mean_loss) / count
            means = {name: mean + (gradients[name] - mean) / count for name, mean in means.items()}
        return mean_loss, means

    def _mean_over_workers(self, loss: Tensor, gradients: Variables) -> tuple[Tensor, Variables]:
        """Batch norm sees only this worker's examples. Averaging its statistics too keeps the workers' states equal."""
        mean_loss, *means = average_tensors(self._xp, self._group, [loss, *gradients.values(), *self._statistics])
        for variable, mean in zip(self._statistics, means[len(gradients) :], strict=True):
            self._xp.assign(variable, mean)
        return mean_loss, dict(zip(gradients, means[: len(gradients)], strict=True))

    def _apply_gradients(self, loss: Tensor, gradients: Variables, rate: Tensor, step: Tensor) -> Tensor:
        """Returns the loss with its penalties."""
        xp, settings, variables = self._xp, self._settings, self._trainer.variables
        loss = loss + penalty(xp, [(variables[name], rate) for name, rate in self._penalties.items()])
        gradients = gradients | {
            name: gradients[name] + variables[name] * rate for name, rate in self._penalties.items()
        }
        clipped = self._rule.clipped(xp, [gradients[name] for name in self._decay])
        for name, gradient in zip(self._decay, clipped, strict=True):
            factor = self._rate_factors[name]
            own_rate = rate if factor == 1 else rate * factor
            decay = 0.0 if settings.decay == "loss" else self._decay[name]
            slots = [self._slots[slot][name] for slot in self._rule.slots]
            self._rule.update(xp, variables[name], gradient, slots, own_rate, step + 1, decay)
        if settings.average:
            pairs = [(average, variables[name]) for name, average in self._slots[AVERAGE].items()]
            averaging.follow(xp, pairs, settings.average, step)
        return loss

    def _to_variables(self, weights: Weights) -> Variables:
        """New variables, each with the layout and the dtype of the model's own of that name."""
        variables = {}
        for name, array in weights.items():
            native = np.array(self._trainer.to_native(name, array), order="C")
            variables[name] = self._xp.variable(self._xp.tensor(native, self._trainer.variables[name]))
        return variables

    def _to_weights(self, variables: Variables) -> Weights:
        return {
            name: self._trainer.to_canonical(name, self._xp.numpy(variable)) for name, variable in variables.items()
        }

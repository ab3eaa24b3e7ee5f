"""Gradients on Paddle, as a `zoo.backends.protocol.Trainer`."""

import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from zoo.base.arrays import Array, Weights
from zoo.base.process import reusing_memory
from zoo.base.tensor_ops import Loss, check_has_gradient
from zoo.graph.spec import BuiltSpec
from zoo.paddle import model, tensor_ops

# Paddle warns of its own code: in every batch norm that trains, and in every backward pass that it traces.
_IDLE_WARNINGS = "When training, we now always track global mean|Tensor do not have 'place' interface"
# Or a traced model's ops would go round several threads, each with OpenMP threads and a heap of its own.
_ON_THE_CALLING_THREAD = "FLAGS_enable_pir_in_executor_trace_run"


class Trainer:
    xp = tensor_ops

    def __init__(
        self, built: BuiltSpec, weights: Weights, loss: Loss, frozen: Collection[str], precision: str, graph_mode: bool
    ) -> None:
        self._tracer = paddle.base.framework._dygraph_tracer()
        self._users_train_mode = self._tracer._train_mode
        # On a card, `paddle.seed` sets the CPU's generator too.
        self._users_rng_states = {device: paddle.get_rng_state(device) for device in ("cpu", paddle.get_device())}
        self._graph = built.spec.graph
        on_cpu = paddle.get_device() == "cpu"
        network = model.build(built, weights, dtype=precision, for_cpu_training=on_cpu)
        network.train()
        self.variables = model.variables(network, self._graph)
        for name in frozen:
            layer = model.sublayer(network, name)
            layer.training = False
            layer._use_global_stats = True  # holds a batch norm's statistics under to_static too
            for tensor in self._graph.tensors(name).values():
                self.variables[tensor].stop_gradient = True
        self._trained = {name: tensor for name, tensor in self.variables.items() if not tensor.stop_gradient}
        self._forward = paddle.jit.to_static(network, full_graph=True) if graph_mode else network
        self._loss = loss
        self._dtype = precision
        self._until_closed = ExitStack()
        self._until_closed.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", _IDLE_WARNINGS, UserWarning)
        if on_cpu:
            self._until_closed.enter_context(reusing_memory())
            self._until_closed.callback(paddle.set_flags, paddle.get_flags([_ON_THE_CALLING_THREAD]))
            paddle.set_flags({_ON_THE_CALLING_THREAD: True})

    def to_native(self, name: str, array: Array) -> Array:
        return model.to_native(array, self._graph.params[name])

    def to_canonical(self, name: str, array: Array) -> Array:
        return model.to_canonical(array, self._graph.params[name])

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return paddle.no_grad()(function)

    def gradients(self, images: Array, targets: Mapping[str, Array], seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        paddle.seed(seed)
        outputs = self._forward(paddle.to_tensor(np.ascontiguousarray(images, self._dtype)))
        if not isinstance(outputs, list):
            outputs = [outputs]
        target_tensors = {name: paddle.to_tensor(array, self._dtype) for name, array in targets.items()}
        loss = self._loss.total(tensor_ops, outputs, target_tensors)
        gradients = paddle.grad(loss, list(self._trained.values()), allow_unused=True)
        check_has_gradient(gradients)
        return loss.detach(), {
            name: paddle.zeros_like(tensor) if gradient is None else gradient
            for (name, tensor), gradient in zip(self._trained.items(), gradients, strict=True)
        }

    def close(self) -> None:
        """Dropout can only draw from the global generator, so the user's state is put back."""
        for device, state in self._users_rng_states.items():
            paddle.set_rng_state(state, device)
        self._tracer._train_mode = self._users_train_mode
        self._until_closed.close()

"""Gradients on Paddle, as a `zoo.backends.lookup.Trainer`."""

import os
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from zoo.base.arrays import Array, Weights
from zoo.base.tensor_ops import Loss
from zoo.graph.spec import BuiltSpec
from zoo.paddle import arrays, model


def precisions() -> tuple[str, ...]:
    return "float32", "float64"  # it has no bfloat16 kernels for training on a CPU


class Trainer:
    xp = arrays

    def __init__(
        self,
        built: BuiltSpec,
        weights: Weights,
        loss: Loss,
        frozen: Collection[str],
        precision: str,
        graph_mode: bool,
    ) -> None:
        self._tracer = paddle.base.framework._dygraph_tracer()
        self._found = paddle.get_rng_state(), self._tracer._train_mode
        layer = model.build(built, weights, dtype=precision)
        layer.train()
        self.variables = model.variables(layer, built.spec.graph)
        for name in frozen:
            model.sublayer(layer, name).training = False
            model.sublayer(layer, name)._use_global_stats = True  # holds a batch norm's statistics under to_static too
            for tensor in built.spec.graph.tensors(name).values():
                self.variables[tensor].stop_gradient = True
        self._trained = {name: tensor for name, tensor in self.variables.items() if not tensor.stop_gradient}
        self._forward = paddle.jit.to_static(layer, full_graph=True) if graph_mode else layer
        self._loss, self._dtype = loss, precision

    @staticmethod
    def to_native(array: Array, shape: tuple[int, ...]) -> Array:
        return model.transposed(array)

    to_canonical = to_native

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return paddle.no_grad()(function)

    def gradients(self, images: Array, targets: Array, seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        paddle.seed(seed)
        outputs = self._forward(paddle.to_tensor(np.ascontiguousarray(images, self._dtype)))
        loss = self._loss(
            arrays, outputs if isinstance(outputs, list) else [outputs], paddle.to_tensor(targets, self._dtype)
        )
        gradients = paddle.grad(loss, list(self._trained.values()))
        return loss.detach(), dict(zip(self._trained, gradients, strict=True))

    def close(self) -> None:
        """Dropout can only draw from the global generator, so the user's state is put back."""
        paddle.set_rng_state(self._found[0])
        self._tracer._train_mode = self._found[1]


class WorkerGroup:
    """The workers that `paddle.distributed.launch` describes in the environment."""

    def __init__(self) -> None:
        self.size = int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
        self.rank = int(os.environ.get("PADDLE_TRAINER_ID", 0))

    @staticmethod
    def environment(rank: int, ports: list[int]) -> dict[str, str]:
        master, *endpoints = (f"127.0.0.1:{port}" for port in ports)
        device = (
            {"FLAGS_selected_gpus": str(rank)}
            if paddle.device.cuda.device_count()
            else {"PADDLE_DISTRI_BACKEND": "gloo"}
        )
        return device | {
            "PADDLE_MASTER": master,
            "PADDLE_TRAINER_ID": str(rank),
            "PADDLE_TRAINERS_NUM": str(len(endpoints)),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        }

    def join(self) -> None:
        paddle.distributed.init_parallel_env()

    def mean(self, tensors: list[Tensor]) -> list[Tensor]:
        flat = paddle.concat([each.detach().reshape([-1]) for each in tensors])
        paddle.distributed.all_reduce(flat)
        parts = paddle.split(flat / self.size, [int(np.prod(each.shape)) for each in tensors])
        return [part.reshape(each.shape) for part, each in zip(parts, tensors, strict=True)]

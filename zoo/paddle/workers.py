"""Data-parallel workers on Paddle, as a `zoo.backends.protocol.WorkerGroup`."""

import math
import os

import paddle
from paddle import Tensor


class WorkerGroup:
    """The workers that `paddle.distributed.launch` describes in the environment."""

    def __init__(self) -> None:
        self.size = int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
        self.rank = int(os.environ.get("PADDLE_TRAINER_ID", 0))

    @staticmethod
    def environment(rank: int, ports: list[int]) -> dict[str, str]:
        master, *endpoints = (f"127.0.0.1:{port}" for port in ports)
        variables = {
            "PADDLE_MASTER": master,
            "PADDLE_TRAINER_ID": str(rank),
            "PADDLE_TRAINERS_NUM": str(len(endpoints)),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        }
        if paddle.device.cuda.device_count():
            return variables | {"FLAGS_selected_gpus": str(rank)}
        return variables | {"PADDLE_DISTRI_BACKEND": "gloo"}

    def join(self) -> None:
        paddle.distributed.init_parallel_env()

    def mean(self, tensors: list[Tensor]) -> list[Tensor]:
        flat = paddle.concat([tensor.detach().reshape([-1]) for tensor in tensors])
        paddle.distributed.all_reduce(flat)
        parts = paddle.split(flat / self.size, [math.prod(tensor.shape) for tensor in tensors])
        return [part.reshape(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]

"""Data-parallel workers on TensorFlow, as a `zoo.backends.protocol.WorkerGroup`."""

import json
import math
import os

import tensorflow as tf


class WorkerGroup:
    """The workers that TF_CONFIG lists, under `tf.distribute`."""

    def __init__(self) -> None:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        task = config.get("task", {})
        chiefs = len(cluster.get("chief", ()))
        self.size = max(1, chiefs + len(cluster.get("worker", ())))
        self.rank = task.get("index", 0)
        if task.get("type") == "worker":  # the chief comes first
            self.rank += chiefs

    @staticmethod
    def environment(rank: int, ports: list[int]) -> dict[str, str]:
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports[1:]]}
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})}

    def join(self) -> None:
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def mean(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        def reduce(flat: tf.Tensor) -> tf.Tensor:
            return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.MEAN, flat)

        flat = tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)
        means = self._strategy.experimental_local_results(self._strategy.run(reduce, [flat]))[0]
        parts = tf.split(means, [math.prod(tensor.shape) for tensor in tensors])
        return [tf.reshape(part, tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]

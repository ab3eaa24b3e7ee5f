"""Data-parallel workers on TensorFlow, as a `zoo.backends.protocol.WorkerGroup`."""

import json
import os

import tensorflow as tf

from zoo.backends.protocol import WorkerLost
from zoo.base.errors import ZooError, reason

_JOBS = ("chief", "worker")  # that train, in the order of their ranks


class WorkerGroup:
    """The workers that TF_CONFIG lists, under `tf.distribute`."""

    def __init__(self) -> None:
        self._addresses, self.rank = _read_cluster(os.environ.get("TF_CONFIG") or "{}")
        self.size = max(1, len(self._addresses))

    @staticmethod
    def environment(rank: int, ports: list[int]) -> dict[str, str]:
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports[1:]]}
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})}

    def check_available(self) -> None:
        pass

    def join(self) -> None:
        try:
            self._take_card()
            self._strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except RuntimeError as error:
            raise ZooError(
                f"this worker cannot start: {reason(error)}. Call zoo.train before any other use of TensorFlow."
            ) from None
        except (tf.errors.OpError, ValueError) as error:
            raise ZooError(
                f"the workers cannot meet: {reason(error)}. Check TF_CONFIG's addresses, and that each worker runs."
            ) from None

    def mean(self, flat: tf.Tensor) -> tf.Tensor:
        try:
            return self._all_reduce(flat)
        except tf.errors.ResourceExhaustedError:  # this worker's own trouble
            raise
        except tf.errors.OpError as error:
            raise WorkerLost from error

    def leave(self) -> None:
        pass

    @tf.function(autograph=False)  # an eager call starts a pool of threads each time, and leaks it on a fault
    def _all_reduce(self, flat: tf.Tensor) -> tf.Tensor:
        def reduce(flat: tf.Tensor) -> tf.Tensor:
            placed = tf.identity(flat)  # a function's argument has no device, and the result goes to this one's
            return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.MEAN, placed)

        (means,) = self._strategy.experimental_local_results(self._strategy.run(reduce, [flat]))
        return means

    def _take_card(self) -> None:
        """The strategy would put a replica on every visible card, and so would each worker on this machine."""
        cards = tf.config.get_visible_devices("GPU")
        if len(cards) < 2:  # none, or the one that the user gave this worker
            return
        hosts = [address.rpartition(":")[0] for address in self._addresses]
        own_host = hosts[self.rank]
        if hosts.count(own_host) > len(cards):
            raise ZooError(
                f"TF_CONFIG has {hosts.count(own_host)} workers on {own_host}, which has {len(cards)} cards. "
                "List no more workers than cards."
            )
        tf.config.set_visible_devices(cards[hosts[: self.rank].count(own_host)], "GPU")


def _read_cluster(text: str) -> tuple[list[str], int]:
    """The workers' addresses, and this one's place among them."""
    try:
        config = json.loads(text)
        cluster = config.get("cluster", {})
        tasks = [(job, index) for job in _JOBS for index in range(len(cluster.get(job, ())))]
        addresses = [str(cluster[job][index]) for job, index in tasks]
        if len(tasks) < 2:
            return addresses, 0
        return addresses, tasks.index((config["task"]["type"], int(config["task"]["index"])))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ZooError(
            "TF_CONFIG does not name this process as one of its workers. Write it as "
            '{"cluster": {"worker": ["a:7000", "b:7000"]}, "task": {"type": "worker", "index": 0}}, or unset it.'
        ) from None

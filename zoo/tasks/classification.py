"""Classification: from scores to the best classes."""

import numpy as np
from attrs import frozen

from zoo.graph import ops
from zoo.graph.arrays import Array
from zoo.namespace import Namespace, Tensor
from zoo.spec import ModelSpec
from zoo.tasks.losses import cross_entropy


@frozen
class Prediction:
    index: int
    label: str
    score: float


def probabilities(spec: ModelSpec, output: Array) -> Array:
    """(batch, classes). An imported model may end in its own softmax or sigmoid, and one logit means a sigmoid."""
    scores = output.reshape(len(output), -1).astype(np.float64)
    last = spec.graph[spec.graph.outputs[0]].op
    if isinstance(last, ops.Activation) and last.function in ("softmax", "sigmoid"):
        return scores
    if scores.shape[1] == 1:
        return np.exp(-np.logaddexp(0, -scores))
    weights: Array = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    return weights


def loss(xp: Namespace, outputs: list[Tensor], targets: Tensor, smoothing: float) -> Tensor:
    return cross_entropy(xp, xp.reshape(outputs[0], [-1, targets.shape[1]]), targets, smoothing)


def decode(spec: ModelSpec, outputs: list[Array], top_k: int) -> list[tuple[Prediction, ...]]:
    return [
        tuple(Prediction(i, spec.label(i), float(row[i])) for i in np.argsort(-row, kind="stable")[:top_k].tolist())
        for row in probabilities(spec, outputs[0])
    ]

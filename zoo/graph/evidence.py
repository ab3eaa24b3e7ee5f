"""What an imported model's graph and stored loss tell of it: its task, and whether it scales its own input."""

from typing import Literal

import numpy as np
from attrs import frozen

from zoo.base import limits
from zoo.graph import agreement, mask_ending, ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.task_records import (
    BinaryClassification,
    Classification,
    Embedding,
    FeatureMaps,
    MultiLabel,
    Regression,
    Segmentation,
    TaskRecord,
)

# One class of several; a yes or no for each output, as a probability or by its sign; or quantities.
LossKind = Literal["classes", "binary", "margin", "numbers"]

# A rescaling that shrinks or shifts its input by more than this is meant for pixels from 0 to 255.
_PIXEL_MAGNITUDE = 10
_FINEST_MASK_STRIDE = 0.75  # a finer map is an enlarged picture
_COARSEST_LOGITS_STRIDE = 8.5
_NO_LOSS = "stores no loss that we know"


@frozen
class StoredLoss:
    """The loss that a model was trained with."""

    name: str
    kind: LossKind
    from_logits: bool = False


def infer_task(graph: Graph, loss: StoredLoss | None) -> TaskRecord:
    """From the output's width, its last activation and the loss. Where they do not decide, the record has a doubt."""
    if len(graph.outputs) != 1:
        return FeatureMaps()
    output = graph.output_types[0]
    link = graph.link_function()
    if not output.is_one_place:
        return infer_segmentation(graph, loss) or Embedding()
    if not (graph.heads or link or loss):
        return Embedding()
    if link == "softmax":
        if output.channels == 1:
            return Regression(doubt="ends in a softmax over one output, which is always 1")
        return Classification()
    if loss and loss.kind == "numbers":
        return Regression(doubt=f"has the loss {loss.name}, but ends in a sigmoid" if link else "")
    return _infer_from_one_output(graph, loss) if output.channels == 1 else _infer_from_several_outputs(graph, loss)


def infer_task_from_graph(graph: Graph) -> TaskRecord:
    """For a format that never stores a loss, such as ONNX. Several numbers from a head are taken as logits."""
    if len(graph.outputs) != 1:
        return FeatureMaps()
    output = graph.output_types[0]
    link = graph.link_function()
    last = graph[graph.outputs[0]]
    is_choice = last.name in agreement.stepped_layers(graph)
    if not output.is_one_place:
        return infer_segmentation(graph, None) or Embedding()
    if not (graph.heads or link) or isinstance(last.op, ops.L2Normalize) or is_choice:
        return Embedding()
    if link == "softmax":
        return infer_task(graph, None)
    if output.channels == 1:
        return BinaryClassification() if link else Regression(doubt="ends in one number without a sigmoid")
    if link:
        return Classification(doubt=f"ends in {output.channels} sigmoids")
    if activation := graph.last_activation():
        return Regression(doubt=f"ends in a {activation}, which logits do not")
    if agreement.logits_of(graph, last.name) and last.op != ops.Math("log"):
        return Regression(doubt="changes its numbers after a softmax or a sigmoid")
    return Classification()


def infer_segmentation(graph: Graph, loss: StoredLoss | None) -> Segmentation | None:
    """A map may also hold features, a picture, depths, a pose's heat maps or a detector's cells."""
    ending = mask_ending.find_mask_ending(graph)
    if ending is None or ending.gives == "levels" or not mask_ending.covers_input(graph, ending):
        return None
    channels, height, _ = graph.shapes[ending.logits]
    stride = graph.input_shape[1] / height
    if channels > limits.MASK_CLASSES or stride < _FINEST_MASK_STRIDE:
        return None
    if ending.gives != "logits" and not ending.are_apart:
        return Segmentation()
    if not graph.heads or stride > _COARSEST_LOGITS_STRIDE or (loss and loss.kind == "numbers"):
        return None
    has_pictures_channels = channels == graph.input_shape[0] > 1
    if ending.are_apart and channels == 1:
        return Segmentation()
    if ending.are_apart:
        doubt = f"ends in a map of {channels} sigmoids, of which each pixel gets only the best"
        return None if has_pictures_channels else Segmentation(doubt)
    if _limits_its_output(graph):
        return None
    if loss or not (channels == 1 or has_pictures_channels or round(stride) > 1):
        return Segmentation()
    return Segmentation(f"ends in a map of {'x'.join(map(str, ending.shape))} without a softmax or a sigmoid")


def _infer_from_one_output(graph: Graph, loss: StoredLoss | None) -> TaskRecord:
    if graph.link_function() or (loss and loss.from_logits):
        return BinaryClassification()
    if loss is None:
        return Regression(doubt=f"ends in one number without a sigmoid, and {_NO_LOSS}")
    if loss.kind == "margin":
        return BinaryClassification(doubt=f"has the loss {loss.name}, whose outputs give a class but no probability")
    doubt = f"has the loss {loss.name}, which takes a probability, but does not end in a sigmoid"
    return Regression(doubt=doubt) if _limits_its_output(graph) else BinaryClassification(doubt=doubt)


def _infer_from_several_outputs(graph: Graph, loss: StoredLoss | None) -> TaskRecord:
    has_sigmoid = graph.link_function() == "sigmoid"
    if loss is None:
        ending = "sigmoids" if has_sigmoid else "numbers without a softmax"
        doubt = f"ends in {graph.output_types[0].channels} {ending}, and {_NO_LOSS}"
        is_unlike_logits = not has_sigmoid and _limits_its_output(graph)
        return Regression(doubt=doubt) if is_unlike_logits else Classification(doubt=doubt)
    doubt = ""
    if not (has_sigmoid or loss.from_logits):
        doubt = f"ends in no softmax or sigmoid, and its loss {loss.name} does not say that it takes logits"
    return MultiLabel(doubt=doubt) if loss.kind == "binary" else Classification(doubt=doubt)


def _limits_its_output(graph: Graph) -> bool:
    """Whether an activation or a norm follows the last layer with weights. Logits have none."""
    name = graph.outputs[0]
    while name != INPUT and name not in graph.layers:
        if isinstance(graph[name].op, ops.Activation | ops.L2Normalize):
            return True
        name = graph[name].inputs[0]
    return False


def input_rescalings(graph: Graph) -> dict[str, ops.Rescale]:
    """The rescalings that the picture passes before any layer with weights, by name."""
    unlearnt = graph.unlearnt
    return {node.name: node.op for node in graph.nodes if node.name in unlearnt and isinstance(node.op, ops.Rescale)}


def takes_pixels(rescaling: ops.Rescale) -> bool:
    """Whether it is meant for pixels from 0 to 255, and not for fractions."""
    shrinks = np.abs(rescaling.scale).max() < 1 / _PIXEL_MAGNITUDE
    shifts = np.abs(rescaling.offset).max() > _PIXEL_MAGNITUDE * np.abs(rescaling.scale).max()
    return bool(shrinks or shifts)

"""Fitting canonical weights to a model: strictly, but for a new head, stem or input size where one was asked for."""

import logging
import math

import numpy as np
from PIL import Image

from zoo.base.arrays import Array, Weights
from zoo.base.errors import Misfit, ZooError, abridge
from zoo.graph.adapt import Variation
from zoo.graph.graph import Graph
from zoo.graph.initializers import initial_weights
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Shape
from zoo.weights.matching.match import Match

log = logging.getLogger(__name__)

Grids = dict[str, Shape]


def fit(
    match: Match, origin: str, spec: ModelSpec, whole: Graph, asked: Variation | None, seed: int, grids: Grids
) -> Weights:
    """Exactly the tensors of `spec`, in its order. `whole` is its graph before any head was cut off.

    `grids` are those of the graph that the weights were trained in, where that is known.

    Raises ZooError with all that is missing, extra or misshapen. What is new, adapted or left out is logged.
    """
    graph, found, notes = spec.graph, dict(match.weights), []
    if match.backbone_only and asked and (absent := [name for name in graph.params if name not in found]):
        found |= initial_weights(graph, seed, absent)
        notes.append(
            f"only the backbone is pretrained, so {absent[0].rpartition('.')[0]} and all after it need training"
        )
    asked = asked or Variation()
    head = graph.head_params
    if asked.num_classes and any(name not in found or _other_width(found[name], graph, name) for name in head):
        found |= initial_weights(graph, seed, head)
        notes.append(f"the head ({abridge(graph.heads)}) is new, for {spec.num_classes} classes, and needs training")
    for name in (f"{layer}.weight" for layer in graph.stem if asked.in_channels):
        if name in found and found[name].ndim == 4 and found[name].shape[1] != graph.params[name].shape[1]:
            notes.append(f"{name} is adapted from {found[name].shape[1]} to {spec.in_channels} input channels")
            found[name] = adapt_stem(found[name], graph.params[name].shape[1])
    for name, grid in graph.grids.items():
        had = _grid(found.get(name), grids.get(name), grid)
        if had and had != grid:
            if not asked.input_size:
                raise ZooError(
                    f"{origin} does not fit {spec.name}: {name} is for {had[0]}x{had[1]} patches, and the model has "
                    f"{grid[0]}x{grid[1]}. Build the model with these weights and an input_size."
                )
            notes.append(f"{name} is resampled from {had[0]}x{had[1]} to {grid[0]}x{grid[1]} patches")
            found[name] = adapt_positions(found[name], had, grid)
    _check(found, origin, spec, whole)
    if unused := [name for name in found if name not in graph.params]:
        notes.append(f"left out with the head: {abridge(unused)}")
    for note in notes:
        log.warning("%s: %s.", origin, note)
    return {name: found[name] for name in graph.params}


def adapt_stem(kernel: Array, channels: int) -> Array:
    """A kernel for other input channels, as timm makes it: summed for one, else repeated and scaled back."""
    kernel, had = kernel.astype(np.float32), kernel.shape[1]
    if channels == 1:
        return np.asarray(kernel.sum(1, keepdims=True))
    return np.asarray(kernel[:, np.arange(channels) % had] * np.float32(had / channels))


def adapt_positions(tokens: Array, had: Shape, grid: Shape) -> Array:
    """Position embeddings for another grid of patches, as timm makes them: bicubic, and the class token's kept."""
    tokens = tokens.astype(np.float32)
    planes = (Image.fromarray(plane.reshape(had)) for plane in tokens[0, 1:].T)
    patches = [np.asarray(plane.resize((grid[1], grid[0]), Image.Resampling.BICUBIC)).ravel() for plane in planes]
    return np.concatenate([tokens[:, :1], np.stack(patches, -1)[None]], 1)


def _grid(tokens: Array | None, told: Shape | None, own: Shape) -> Shape | None:
    """The patches that position embeddings were learnt for. Where the source does not say, the model's, or a square."""
    if tokens is None or tokens.ndim != 3 or not tokens[:, 1:].size:
        return None
    grids = [told] if told else [own, (math.isqrt(tokens.shape[1] - 1),) * 2]
    return next((grid for grid in grids if 1 + math.prod(grid) == tokens.shape[1]), None)


def _other_width(array: Array, graph: Graph, name: str) -> bool:
    shape = graph.params[name].shape
    return array.shape[:1] != shape[:1] and array.shape[1:] == shape[1:]


def _check(found: Weights, origin: str, spec: ModelSpec, whole: Graph) -> None:
    graph = spec.graph
    missing = [name for name in graph.params if name not in found]
    extra = [name for name in found if name not in graph.params and name not in whole.params]
    misshapen = [name for name, param in graph.params.items() if name in found and found[name].shape != param.shape]
    if not (missing or extra or misshapen):
        return
    layers, start = {name.rpartition(".")[0] for name in misshapen}, f"{origin} does not fit {spec.name}:"
    remedy = "Check that the model and its cfg fields are those that the weights were trained with."
    if not (missing or extra):
        name = misshapen[0]
        shape, wanted = found[name].shape, graph.params[name].shape
        if layers <= set(graph.heads) and _other_width(found[name], graph, name) and shape:
            count = spec.task.num_classes(shape[0])
            raise ZooError(
                f"{start} {name} has {count} classes, the model has {spec.num_classes}. Pass num_classes={count}."
            )
        if layers <= set(graph.stem) and len(shape) == 4 and (shape[0], shape[2:]) == (wanted[0], wanted[2:]):
            raise ZooError(
                f"{start} {name} takes {shape[1]} channels, the model {wanted[1]}. Pass in_channels={shape[1]}."
            )
        if graph.fixed_size and len(shape) > 1 and shape[::2] == wanted[::2]:
            remedy = "These weights fix the input size: pass the input_size of the training."
    shapes = [f"{name} is {found[name].shape}, not {graph.params[name].shape}" for name in misshapen]
    faults = [
        f"\n  {kind}: {abridge(names)}"
        for kind, names in (("missing", missing), ("extra", extra), ("misshapen", shapes))
        if names
    ]
    raise Misfit(f"{start}{''.join(faults)}\n{remedy}")

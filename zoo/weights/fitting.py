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
    match: Match, origin: str, spec: ModelSpec, full_graph: Graph, variation: Variation | None, seed: int, grids: Grids
) -> Weights:
    """Exactly the tensors of `spec`, in its order. `full_graph` is its graph before any head was cut off.

    `grids` are those of the graph that the weights were trained in, where that is known.

    Raises ZooError with all that is missing, extra or misshapen. What is new, adapted or left out is logged.
    """
    weights = dict(match.weights)
    misfit = f"{origin} does not fit {spec.name}:"
    # Every step changes `weights` in place, and says what it did.
    notes = []
    if variation and match.backbone_only:
        notes += _initialize_after_backbone(weights, spec.graph, seed)
    if variation and variation.num_classes:
        notes += _renew_head(weights, spec, seed)
    if variation and variation.in_channels:
        notes += _adapt_stems(weights, spec)
    may_resample = bool(variation and variation.input_size)
    notes += _resample_positions(weights, spec.graph, grids, may_resample, misfit)
    _check_fit(weights, spec, full_graph, misfit)
    if unused := [name for name in weights if name not in spec.graph.params]:
        notes.append(f"left out with the head: {abridge(unused)}")
    for note in notes:
        log.warning("%s: %s.", origin, note)
    return {name: weights[name] for name in spec.graph.params}


def _initialize_after_backbone(weights: Weights, graph: Graph, seed: int) -> list[str]:
    absent = [name for name in graph.params if name not in weights]
    if not absent:
        return []
    weights.update(initial_weights(graph, seed, absent))
    return [f"only the backbone is pretrained, so the layers after it, from {_layer_of(absent[0])} on, need training"]


def _renew_head(weights: Weights, spec: ModelSpec, seed: int) -> list[str]:
    graph = spec.graph
    head = graph.head_params
    if not any(name not in weights or _differs_in_width(weights[name].shape, graph, name) for name in head):
        return []
    weights.update(initial_weights(graph, seed, head))
    count = spec.num_classes or graph.types[graph.heads[0]].channels  # a map of scores may have no task
    return [f"the head ({abridge(graph.heads)}) is new, for {count} classes, and needs training"]


def _adapt_stems(weights: Weights, spec: ModelSpec) -> list[str]:
    notes = []
    for layer in spec.graph.stem:
        name = f"{layer}.weight"
        if name not in weights or weights[name].ndim != 4:
            continue
        old_channels, new_channels = weights[name].shape[1], spec.graph.params[name].shape[1]
        if old_channels != new_channels:
            copies = math.gcd(old_channels, max(1, new_channels // spec.in_channels))  # of the picture, as in a Focus
            parts = np.split(weights[name], copies, axis=1)
            weights[name] = np.concatenate([adapt_stem(part, new_channels // copies) for part in parts], axis=1)
            notes.append(f"{name} is adapted from {old_channels // copies} to {spec.in_channels} input channels")
    return notes


def _resample_positions(weights: Weights, graph: Graph, grids: Grids, allowed: bool, misfit: str) -> list[str]:
    notes = []
    for name, new_grid in graph.grids.items():
        old_grid = trained_grid(weights.get(name), grids.get(name), new_grid)
        if old_grid is None or old_grid == new_grid:
            continue
        old_size, new_size = (f"{rows}x{columns}" for rows, columns in (old_grid, new_grid))
        if not allowed:
            raise ZooError(
                f"{misfit} {name} is for {old_size} patches, and the model has {new_size}. "
                "Build the model with these weights and an input_size."
            )
        weights[name] = adapt_positions(weights[name], old_grid, new_grid)
        notes.append(f"{name} is resampled from {old_size} to {new_size} patches")
    return notes


def adapt_stem(kernel: Array, channels: int) -> Array:
    """A kernel for other input channels, as timm makes it: summed for one, else repeated and scaled back."""
    kernel = kernel.astype(np.float32)  # [out, old channels, H, W]
    old_channels = kernel.shape[1]
    if channels == 1:
        return np.asarray(kernel.sum(axis=1, keepdims=True))
    repeated = kernel[:, np.arange(channels) % old_channels]  # [out, channels, H, W]
    return np.asarray(repeated * np.float32(old_channels / channels))


def adapt_positions(tokens: Array, old_grid: Shape, new_grid: Shape) -> Array:
    """Position embeddings for another grid of patches, as timm makes them: bicubic, and the class token's kept."""
    tokens = tokens.astype(np.float32)  # [1, 1 + old patches, C]
    rows, columns = new_grid
    planes = []
    for plane in tokens[0, 1:].T:
        resized = Image.fromarray(plane.reshape(old_grid)).resize((columns, rows), Image.Resampling.BICUBIC)
        planes.append(np.asarray(resized).ravel())
    patches = np.stack(planes, axis=-1)[None]  # [1, rows * columns, C]
    return np.concatenate([tokens[:, :1], patches], axis=1)


def trained_grid(tokens: Array | None, source_grid: Shape | None, model_grid: Shape) -> Shape | None:
    """The patches that position embeddings were learnt for. Where the source does not say, the model's, or a square."""
    if tokens is None or tokens.ndim != 3 or not tokens[:, 1:].size:
        return None
    patches = tokens.shape[1] - 1
    side = math.isqrt(patches)
    candidates = [source_grid] if source_grid else [model_grid, (side, side)]
    return next((grid for grid in candidates if math.prod(grid) == patches), None)


def _layer_of(tensor: str) -> str:
    return tensor.rpartition(".")[0]


def _differs_in_width(shape: Shape, graph: Graph, name: str) -> bool:
    """Whether the shape is that of the graph's tensor but for the number of outputs."""
    wanted = graph.params[name].shape
    return shape[:1] != wanted[:1] and shape[1:] == wanted[1:]


def _check_fit(weights: Weights, spec: ModelSpec, full_graph: Graph, misfit: str) -> None:
    params = spec.graph.params
    missing = [name for name in params if name not in weights]
    extra = [name for name in weights if name not in params and name not in full_graph.params]
    misshapen = [name for name in params if name in weights and weights[name].shape != params[name].shape]
    if not (missing or extra or misshapen):
        return
    remedy = "Check that the model and its cfg fields are those that the weights were trained with."
    if not (missing or extra):
        shape, wanted = weights[misshapen[0]].shape, params[misshapen[0]].shape
        if advice := _advise_on_head_or_stem(misshapen, shape, spec):
            raise ZooError(f"{misfit} {advice}")
        # Axis 1 counts the features of a flattened map, or the tokens.
        if spec.graph.fixed_size and len(shape) > 1 and shape[::2] == wanted[::2]:
            remedy = "These weights fix the input size: pass the input_size of the training."
    faults = {
        "missing": missing,
        "extra": extra,
        "misshapen": [f"{name} is {weights[name].shape}, not {params[name].shape}" for name in misshapen],
    }
    listed = "".join(f"\n  {kind}: {abridge(names)}" for kind, names in faults.items() if names)
    raise Misfit(f"{misfit}{listed}\n{remedy}")


def _advise_on_head_or_stem(misshapen: list[str], shape: Shape, spec: ModelSpec) -> str | None:
    """The argument that would make the tensors fit, if one would. `shape` is the source's for the first of them."""
    graph = spec.graph
    name = misshapen[0]
    wanted = graph.params[name].shape
    layers = set(map(_layer_of, misshapen))
    if layers <= set(graph.heads) and shape and _differs_in_width(shape, graph, name):
        count = spec.task.num_classes(graph.output_types[0].channels - wanted[0] + shape[0])
        return f"{name} has {count} classes, the model has {spec.num_classes}. Pass num_classes={count}."
    if layers <= set(graph.stem) and len(shape) == 4:
        filters, channels, *window = shape
        channels = channels * spec.in_channels // wanted[1]  # a Focus has several copies of the picture
        if (filters, *window) == (wanted[0], *wanted[2:]):
            return f"{name} takes {channels} channels, the model {spec.in_channels}. Pass in_channels={channels}."
    return None

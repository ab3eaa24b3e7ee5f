"""Passes that make a graph cheaper for inference and keep its outputs."""

import numpy as np
from attrs import evolve

from zoo.base.arrays import Weights
from zoo.graph import ops
from zoo.graph.graph import Graph, Node


def for_inference(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    graph, weights = dense_as_conv(merge_padding(drop_dropout(graph)), weights)
    return fold_scales(graph, weights)


def drop_dropout(graph: Graph) -> Graph:
    dropouts = {node.name for node in graph.nodes if isinstance(node.op, ops.Dropout)}
    return _bypass(graph, graph.nodes, dropouts - set(graph.outputs))


def merge_padding(graph: Graph) -> Graph:
    """Make zeros around a map the padding of the convs that read it."""
    nodes, merged = {node.name: node for node in graph.nodes}, set()
    for pad in graph.nodes:
        if not isinstance(pad.op, ops.Pad) or any(pad.op.channels) or pad.name in (*graph.outputs, *graph.features):
            continue
        readers = {}
        for node in graph.readers[pad.name]:
            if isinstance(op := node.op, ops.Conv) and op.padding != "same":
                top, bottom, left, right = (a + b for a, b in zip(op.padding, pad.op.sides, strict=True))
                readers[node.name] = evolve(node, op=evolve(op, padding=(top, bottom, left, right)))
        if len(readers) == len(graph.readers[pad.name]):
            nodes |= readers
            merged.add(pad.name)
    return _bypass(graph, tuple(nodes.values()), merged)


def dense_as_conv(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    """Make a dense layer on a map a 1x1 conv, which the engines fuse with what follows it."""
    weights, nodes = dict(weights), {node.name: node for node in graph.nodes}
    for node in graph.nodes:
        if isinstance(node.op, ops.Dense) and len(graph.shapes[node.name]) == 3:
            nodes[node.name] = evolve(node, op=ops.Conv(filters=node.op.units, kernel=(1, 1), bias=node.op.bias))
            weights[f"{node.name}.weight"] = weights[f"{node.name}.weight"][..., None, None]
    return evolve(graph, nodes=tuple(nodes.values())), weights


def fold_scales(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    """Merge each batch norm and each Scale into the conv or dense layer that feeds it alone."""
    weights, nodes, folded = dict(weights), {node.name: node for node in graph.nodes}, set()
    for node in graph.nodes:
        name = node.inputs[0]
        if not isinstance(node.op, ops.BatchNorm | ops.Scale) or graph.only_reader(name) is not node:
            continue
        op = graph[name].op
        assert isinstance(op, ops.Conv | ops.Dense)
        scale, *rest = (weights.pop(each).astype(np.float64) for each in graph.tensors(node.name).values())
        beta, mean, variance = rest or (0.0, 0.0, 1.0)
        if isinstance(node.op, ops.BatchNorm):
            scale /= np.sqrt(variance + node.op.epsilon)
        kernel = weights[f"{name}.weight"]
        weights[f"{name}.weight"] = kernel * scale.astype(kernel.dtype).reshape(-1, *[1] * (kernel.ndim - 1))
        weights[f"{name}.bias"] = ((weights.get(f"{name}.bias", 0) - mean) * scale + beta).astype(kernel.dtype)
        nodes[name] = evolve(nodes[name], op=evolve(op, bias=True))
        folded.add(node.name)
    return _bypass(graph, tuple(nodes.values()), folded), weights


def _bypass(graph: Graph, nodes: tuple[Node, ...], dropped: set[str]) -> Graph:
    """The graph of `nodes` less the dropped ones, whose readers get their input instead."""
    alias: dict[str, str] = {}

    def follow(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(alias.get(name, name) for name in names)

    kept = []
    for node in nodes:
        if node.name in dropped:
            alias[node.name] = follow(node.inputs)[0]
        else:
            kept.append(evolve(node, inputs=follow(node.inputs)))
    return evolve(graph, nodes=tuple(kept), outputs=follow(graph.outputs), features=follow(graph.features))

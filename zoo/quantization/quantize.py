"""Quantizing a model: measure its values, even out their channels, choose the layers, round them, and compare."""

import logging
from collections.abc import Sequence

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, Weights, in_float32
from zoo.base.errors import ZooError
from zoo.graph.graph import Graph
from zoo.graph.int8 import Int8Model, Rounding
from zoo.graph.optimize import for_inference
from zoo.graph.rewrite import rewrite
from zoo.graph.spec import ModelSpec
from zoo.quantization import equalization, fidelity, fitting, ranges, scales, sensitivity
from zoo.quantization.calibration import Pictures, Sample, read_samples
from zoo.quantization.simulation import Simulation, as_batch
from zoo.quantization.sites import Sites, find_sites
from zoo.quantization.unfolding import find_unfoldings

log = logging.getLogger(__name__)

_ONE_HELD_OUT_OF = 5


def obtain_int8(spec: ModelSpec, weights: Weights, stored: Int8Model | None, pictures: Pictures | None) -> Int8Model:
    """The one that the model's file holds, or else one that is calibrated on the pictures."""
    return use_stored(spec, stored) if stored else quantize(spec, weights, read_samples(spec, pictures))


def use_stored(spec: ModelSpec, stored: Int8Model) -> Int8Model:
    """It says again what was measured, since whoever runs a file may not have made it."""
    fidelity.report(spec.name, stored)
    return stored


def quantize(spec: ModelSpec, weights: Weights, samples: Sequence[Sample]) -> Int8Model:
    seen, held_out = _hold_out(samples)
    log.info("quantizing on %d images, and holding out %d. A large model takes minutes.", len(seen), len(held_out))
    inputs = [as_batch(sample, spec) for sample in seen]
    own = in_float32(weights)
    graph, folded = rewrite(*for_inference(spec.graph, own), [scales.ADD_SCALES])
    sites = find_sites(spec, graph)
    exact = Simulation(graph, folded)
    summaries = _summarize(spec.name, exact, inputs, sites)

    # Each value is tried with its channels evened out. Only those that are then chosen keep their gains.
    widenings = _choose_values(graph, folded, inputs, sites, summaries)
    gains = equalization.choose_gains(graph, {root: summaries[root] for root in widenings}, sites.ends)
    prepared = equalization.apply_gains(graph, folded, gains)
    by_root = {root: ranges.choose_grid(summaries[root].scaled(gains[root]), widenings[root]) for root in widenings}
    grids = {value: by_root[root] for value, root in sites.roots.items() if root in by_root}

    input_grids = {layer: grids[value] for layer, value in sites.inputs.items() if value in grids}
    layers = fitting.fit_layers(Simulation(graph, prepared), prepared, input_grids, inputs)
    unfoldings = find_unfoldings(own, graph, prepared, gains)
    graph, coded = rewrite(graph, prepared, [fitting.taking_codes(layers), scales.dropping_idle_scales(grids)])
    rounding = Rounding(grids, {name: layer.steps for name, layer in layers.items()})
    model = Int8Model(graph, {name: coded[name] for name in graph.params}, rounding, unfoldings)
    if held_out:
        measured = fidelity.measure_fidelity(spec, exact, Simulation.of_int8(model), held_out, sites.ends)
        model = evolve(model, fidelity=measured)
    fidelity.report(spec.name, model)
    return model


def _hold_out(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Those to calibrate on, and the others. Of two or more, at least one is held out."""
    held = range(1, len(samples), _ONE_HELD_OUT_OF)
    return [sample for index, sample in enumerate(samples) if index not in held], [samples[index] for index in held]


def _summarize(model: str, simulation: Simulation, inputs: list[Array], sites: Sites) -> dict[str, ranges.Summary]:
    """Of the values that set a grid."""
    graph, roots = simulation.graph, dict.fromkeys(sites.roots.values())
    summaries = ranges.summarize(simulation, inputs, {*roots, *sites.ends, *ranges.find_addends(graph)})
    if not all(np.isfinite(summary.reach).all() for summary in summaries.values()):
        raise ZooError(f"the layers of {model} give numbers that are not finite. Check its weights and preprocessing.")
    return ranges.find_live_parts(graph, summaries, roots)


def _choose_values(
    graph: Graph, weights: Weights, inputs: list[Array], sites: Sites, summaries: dict[str, ranges.Summary]
) -> dict[str, float]:
    """The roots that are worth rounding, each with the widening of its grid."""
    if not summaries:
        return {}
    gains = equalization.choose_gains(graph, summaries, sites.ends)
    grids = {root: ranges.choose_grid(summary.scaled(gains[root])) for root, summary in summaries.items()}
    simulation = Simulation(graph, equalization.apply_gains(graph, weights, gains))
    harms = sensitivity.measure_harms(simulation, inputs, grids, sites.ends)
    widenings = {root: ranges.choose_widening(summaries[root], harm) for root, harm in harms.items()}
    chosen = sensitivity.choose_values(graph, sites, {root: harms[root] * widenings[root] ** 2 for root in harms})
    return {root: widening for root, widening in widenings.items() if root in chosen}

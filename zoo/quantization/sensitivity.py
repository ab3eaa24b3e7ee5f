"""Measuring what the rounding of each value costs, and choosing the layers that are worth it."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from zoo.base.arrays import Array
from zoo.data.prefetch import spread
from zoo.graph.graph import Graph
from zoo.graph.int8 import Grid
from zoo.quantization.simulation import Simulation, Values, in_threads
from zoo.quantization.sites import Sites

PRICE = 0.008  # the squared relative error that is worth as much as all the speed of int8
_PRICE_RISES = (1.4, 2, 2.7, 4, 5.5, 8)
_FAIR_SHARE = 2 / 3  # of the time of the layers that could be int8
_MOST_HARM = 0.11**2
_NEVER = 10  # a cost above all savings
OUTPUT_WORTH = 0.5  # what rounding a conv's output saves, as a share of what its int8 kernel does
_MACS_A_NUMBER = 30  # moving a number through memory takes as long as this many multiply-accumulates
_PROBING_MACS = 2e12
_FEWEST_PROBES, _MOST_PROBES = 2, 16


def measure_error(actual: Sequence[Values], expected: Sequence[Values], ends: Sequence[str]) -> float:
    """The mean over the ends of their squared difference, relative to their variance. Each dict is a picture's."""

    def relative_error(name: str) -> float:
        ours, theirs = (np.concatenate([each[name].ravel() for each in side]) for side in (actual, expected))
        return float(np.square(ours - theirs).mean()) / _variance(theirs)

    return fmean(map(relative_error, ends))


def _variance(numbers: Array) -> float:
    return float(numbers.var()) or float(np.square(numbers).mean()) or 1.0


def measure_harms(
    simulation: Simulation, inputs: Sequence[Array], grids: Mapping[str, Grid], ends: Sequence[str]
) -> dict[str, float]:
    """For each value, the error in the ends when it alone is rounded. A larger model is run on fewer pictures."""
    graph = simulation.graph
    affordable = _PROBING_MACS / (len(grids) * sum(estimate_time(graph, node.name) for node in graph.nodes))
    probes = spread(inputs, min(max(2 * round(affordable / 2), _FEWEST_PROBES), _MOST_PROBES))
    exact = in_threads(lambda x: simulation.run(x, ends), probes)
    variances = {end: _variance(np.concatenate([each[end].ravel() for each in exact])) for end in ends}

    def probe(index: int) -> dict[str, float]:
        harms = {}

        def branch_off(name: str, values: Values) -> None:
            if name in grids:
                changed = simulation.resume(values | {name: grids[name].round(values[name])}, name, ends)
                harms[name] = fmean(np.square(changed[end] - exact[index][end]).mean() / variances[end] for end in ends)

        simulation.run(probes[index], ends, branch_off)
        return harms

    by_picture = in_threads(probe, range(len(probes)))
    return {name: fmean(harms[name] for harms in by_picture) for name in grids}


def choose_values(graph: Graph, sites: Sites, harms: Mapping[str, float]) -> set[str]:
    """The roots to round. A fragile model may lose more, up to a limit, or most of its work would stay in float32."""
    total = sum(estimate_time(graph, name) for name in sites.inputs)
    shares = {name: estimate_time(graph, name) / total for name in sites.inputs}
    chosen = select(sites, shares, harms, PRICE)
    for factor in _PRICE_RISES:
        if sum(shares[name] for name, value in sites.inputs.items() if sites.roots[value] in chosen) >= _FAIR_SHARE:
            break
        more = select(sites, shares, harms, factor * PRICE)
        if sum(harms[root] for root in more) > _MOST_HARM:
            break
        chosen = more
    return chosen


def select(sites: Sites, shares: Mapping[str, float], harms: Mapping[str, float], price: float) -> set[str]:
    """The roots for which the layers' shares of time that they save, less their harm, is greatest.

    Small errors add up in their squares, and a value harms once however many layers need it. So this is a selection
    problem, whose linear program has a whole solution.
    """
    from scipy.optimize import linprog  # which would slow the start of every Predictor

    savings = [(shares[name], [value]) for name, value in sites.inputs.items()]
    savings += [(OUTPUT_WORTH * shares[name], [sites.inputs[name], value]) for name, value in sites.outputs.items()]
    columns = {root: index for index, root in enumerate(harms)}  # of the unknowns, which the savings follow
    costs = [min(harm / price, _NEVER) for harm in harms.values()] + [-saving for saving, _ in savings]
    needs = [(index, value) for index, (_, values) in enumerate(savings, len(columns)) for value in values]
    rules = np.zeros((len(needs), len(costs)))  # a saving is had no more than a value that it needs
    for row, (index, value) in enumerate(needs):
        rules[row, index], rules[row, columns[sites.roots[value]]] = 1, -1
    chosen = linprog(costs, rules, np.zeros(len(needs)), bounds=(0, 1), method="highs-ds").x
    return {root for root, index in columns.items() if chosen[index] > 0.5}


def estimate_time(graph: Graph, name: str) -> int:
    """In multiply-accumulates."""
    numbers = sum(math.prod(graph.shapes[each]) for each in (name, *graph[name].inputs))
    weights = sum(param.size for param in graph.layers.get(name, {}).values())
    return graph.macs(name) + _MACS_A_NUMBER * numbers + _MACS_A_NUMBER * weights // 8

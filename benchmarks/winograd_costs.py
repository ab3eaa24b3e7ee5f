"""Measure what the parts of a tiled conv cost on an engine, for the table in its runtime.py.

    python benchmarks/winograd_costs.py openvino|tf|paddle

It times chains of two convs, plain and tiled in turns, and fits the costs to the ratios. To measure AVX2 on a CPU that
has AVX-512, set ONEDNN_MAX_CPU_ISA=AVX2.
"""

import argparse
import time

import numpy as np
from attrs import astuple, evolve
from scipy.optimize import nnls

import zoo
from zoo.backends.protocol import Runtime
from zoo.base.arrays import relayout
from zoo.graph.initializers import initial_weights
from zoo.graph.winograd.choice import Work, count_work
from zoo.graph.winograd.rule import with_winograd
from zoo.inference import engines

# The batch, the map's side, the channels and the tile.
CASES = [
    (8, 7, 512, (7, 4)),
    (8, 7, 512, (4, 4)),
    (8, 14, 256, (7, 5)),
    (8, 14, 256, (4, 4)),
    (8, 28, 128, (7, 4)),
    (8, 28, 64, (4, 4)),
    (8, 56, 64, (8, 4)),
    (8, 28, 256, (7, 4)),
    (8, 56, 128, (8, 4)),
    (4, 28, 512, (7, 4)),
    (1, 14, 256, (5, 5)),
    (1, 14, 512, (5, 5)),
    (1, 28, 128, (4, 4)),
    (1, 28, 512, (4, 4)),
    (1, 56, 64, (8, 4)),
    (1, 56, 256, (8, 4)),
    (1, 112, 128, (8, 4)),
]
CONVS = ("first", "second")
ROUNDS = 7
OTHER_LAYERS = 2**24  # bytes read between turns, so that the kernels leave the cache as they do in a whole model


def describe(side: int, channels: int, convs: tuple[str, ...]) -> zoo.ModelSpec:
    g = zoo.Builder(input_size=side)
    x = g.conv("before", g.input, channels, 1)
    for name in convs:
        x = g.activation(g.conv(name, x, channels, 3, bias=True), "relu")
    return zoo.ModelSpec(g.finish(g.global_pool(g.conv("after", x, 16, 1))))


def measure_ratio(runtime: Runtime, batch: int, side: int, channels: int, tile: tuple[int, int]) -> float:
    """The time of a tiled conv over that of a plain one."""
    ends, plain = describe(side, channels, ()), describe(side, channels, CONVS)
    weights = initial_weights(plain.graph, 0)
    graph, tiled_weights = with_winograd(plain.graph, weights, dict.fromkeys(CONVS, tile))
    models = (ends, weights), (plain, weights), (evolve(plain, graph=graph), tiled_weights)
    runners = [runtime.compile(*model) for model in models]
    x = np.random.default_rng(0).standard_normal((batch, side, side, 3), np.float32)
    x = np.ascontiguousarray(relayout(x, "NHWC", runtime.DATA_FORMAT))
    others = np.ones(OTHER_LAYERS, np.uint8)
    times = np.empty((2 + ROUNDS, len(runners)))
    for turn, index in np.ndindex(times.shape):
        others.max()
        start = time.perf_counter()
        runners[index](x)
        times[turn, index] = time.perf_counter() - start
    of_ends, of_plain, of_tiled = times[2:].T
    return float(np.median((of_tiled - of_ends.min()) / (of_plain - of_ends.min())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=("openvino", "tf", "paddle"))
    name = parser.parse_args().engine
    zoo.tune_cpu(onednn=True)
    runtime = (
        engines.load_runtime(engines.OPENVINO, None) if name == "openvino" else engines.load_runtime("native", name)
    )
    ratios = np.array([measure_ratio(runtime, *case) for case in CASES])
    amounts = []
    for batch, side, channels, tile in CASES:
        graph = describe(side, channels, CONVS).graph
        value = graph.types[CONVS[0]]
        amounts.append(np.divide(astuple(count_work(value, value, tile, batch)), batch * graph.macs(CONVS[0])))
    scales = np.max(amounts, 0)
    costs = nnls(amounts / scales / ratios[:, None], np.ones(len(CASES)))[0] / scales  # for the least relative error
    for case, measured, fitted in zip(CASES, ratios, amounts @ costs, strict=True):
        print(f"{case}: {1 / measured:.2f} times as fast, fitted {1 / fitted:.2f}")
    print(Work(*(float(f"{cost:.2g}") for cost in costs)))


if __name__ == "__main__":
    main()

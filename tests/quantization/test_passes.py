"""The steps of quantizing, each against plain NumPy."""

import itertools

import numpy as np
import pytest

import zoo
from tests import support
from tests.graph import reference
from tests.models.test_registry_wide import SMALL
from zoo.graph.initializers import lively_weights
from zoo.graph.int8 import decode_kernel
from zoo.graph.optimize import for_inference
from zoo.graph.rewrite import rewrite
from zoo.quantization import equalization, kernels, ranges, scales, sensitivity
from zoo.quantization.simulation import Simulation
from zoo.quantization.sites import find_sites


@pytest.mark.parametrize(
    "name", support.with_exhaustive(SMALL, ["resnet_cifar20", "yolox_nano", "vit_tiny_patch16_224"])
)
def test_gains_leave_the_outputs_as_they_are(name):
    spec = zoo.describe(name, **SMALL[name])
    plain = for_inference(spec.graph, lively_weights(spec.graph))
    graph, weights = rewrite(*plain, [scales.ADD_SCALES])
    sites, batch = find_sites(spec, graph), support.noise(spec, 1)
    simulation = Simulation(graph, weights)
    gains = equalization.choose_gains(graph, ranges.summarize(simulation, [batch], sites.roots), sites.ends)
    assert any(each.max() > 1 for each in gains.values())
    scaled = Simulation(graph, equalization.apply_gains(graph, weights, gains))
    actual, expected = (each.run(batch, graph.outputs) for each in (scaled, Simulation(*plain)))
    support.assert_parity([actual[name] for name in graph.outputs], [expected[name] for name in graph.outputs])


def correlated(rng, samples, width):
    return np.float32(rng.standard_normal((samples, 8)) @ np.random.default_rng(1).standard_normal((8, width)))


def test_making_up_for_errors_beats_rounding_to_the_nearest_on_unseen_inputs():
    rng = np.random.default_rng(0)
    kernel = rng.standard_normal((6, 100), np.float32)
    steps = kernels.choose_steps(kernel, np.zeros(6), 1.0)
    ours = decode_kernel(kernels.round_kernel(kernel, steps, correlated(rng, 2000, 100)), steps)
    nearest = np.rint(kernel / steps[:, None]) * steps[:, None]
    unseen = correlated(rng, 500, 100)
    assert np.std(unseen @ (ours - kernel).T) < 0.6 * np.std(unseen @ (nearest - kernel).T)


@pytest.mark.parametrize("channels", [3, 4])
def test_two_neighbouring_products_fit_16_bits(channels):
    kernel = np.random.default_rng(0).uniform(0.5, 1, (5, channels, 3, 3)).astype(np.float32)
    steps = kernels.choose_steps(kernel, np.zeros(5), 1.0)
    in_memory = (kernel / steps[:, None, None, None]).transpose(0, 2, 3, 1).reshape(5, -1)[:, :26]
    assert 0.9 * 2**15 < 255 * in_memory.reshape(5, -1, 2).sum(2).max() < 2**15


def test_the_bias_of_a_dead_filter_fits_32_bits():
    (step,) = kernels.choose_steps(np.full((1, 4), 1e-12, np.float32), np.float32([3.0]), 0.01)
    assert 3.0 / (step * 0.01) < 2**31


def test_patches_are_what_a_conv_multiplies():
    g = zoo.Builder(input_size=(9, 7), in_channels=4)
    graph = g.finish(g.conv("conv", g.input, 6, 3, stride=2, groups=2))
    weights, x = lively_weights(graph), np.random.default_rng(0).standard_normal((1, 4, 9, 7), np.float32)
    patches = kernels.sample_patches(graph["conv"].op, [x], 36).reshape(-1, 2, 18)
    actual = np.einsum("sgw,gfw->gfs", patches, weights["conv.weight"].reshape(2, 3, 18)).reshape(6, -1)
    (expected,) = reference.run(graph, weights, x)
    support.assert_parity(np.sort(actual), np.sort(expected.reshape(6, -1)))


def test_no_other_choice_of_values_is_better():
    spec = zoo.describe("resnet_cifar20", **support.TINY)
    graph, _ = for_inference(spec.graph, lively_weights(spec.graph))
    sites = find_sites(spec, graph)
    rng = np.random.default_rng(0)
    harms = {value: sensitivity.PRICE * rng.exponential(0.3) ** 2 for value in dict.fromkeys(sites.roots.values())}
    shares = dict(zip(sites.inputs, rng.dirichlet([3] * len(sites.inputs)), strict=True))

    def worth(values):
        layers = [name for name, value in sites.inputs.items() if value in values]
        saved = sum(shares[name] * (1 + sensitivity.OUTPUT_WORTH * (sites.outputs[name] in values)) for name in layers)
        return saved - sum(map(harms.get, values)) / sensitivity.PRICE

    chosen = sensitivity.select(sites, shares, harms, sensitivity.PRICE)
    choices = (each for count in range(len(harms) + 1) for each in itertools.combinations(harms, count))
    assert 0 < len(chosen) < len(harms)
    assert worth(chosen) == pytest.approx(max(map(worth, choices)))

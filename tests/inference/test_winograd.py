"""The Predictor with tiled convs."""

import numpy as np
import pytest

import zoo
from tests.support import assert_parity, noise
from zoo.graph.initializers import lively_weights
from zoo.graph.winograd.choice import Work
from zoo.graph.winograd.rule import can_tile
from zoo.inference import winograd
from zoo.loading.reference import Loaded
from zoo.onnx import runtime

# At these costs, a batch tiles both wide convs, and one picture only that on the larger map.
COSTS = {"avx2": Work(products=1, cached=0, moved=0, kernel=0, calls=3e6)}


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(runtime, "_WINOGRAD_COSTS", COSTS)
    monkeypatch.setattr(winograd, "cpu_traits", lambda: {"avx2"})
    monkeypatch.setattr(winograd, "cpu_count", lambda: 2)
    monkeypatch.delenv("ZOO_WINOGRAD", raising=False)
    g = zoo.Builder(input_size=16)
    x = g.relu(g.conv("large", g.conv("stem", g.input, 64, 1), 64, 3))
    x = g.relu(g.conv("small", g.max_pool(x, 2, 2), 64, 3))
    graph = g.finish(g.dense("fc", g.global_pool(x), 5))
    return Loaded(zoo.ModelSpec(graph), lively_weights(graph))


@pytest.fixture
def compiled(monkeypatch):
    """The number of nodes of each graph that the engine is given."""
    sizes, compile_graph = [], runtime.compile

    def note(spec, *arguments):
        sizes.append(len(spec.graph.nodes))
        return compile_graph(spec, *arguments)

    monkeypatch.setattr(runtime, "compile", note)
    return sizes


def predictor_of(model, **options):
    return zoo.Predictor(model, engine="openvino", data_format="NCHW", **options)


def test_a_batchs_shape_alone_decides_its_numbers_which_are_the_plain_ones(model, compiled, monkeypatch):
    batch = noise(model.spec, 8)
    batches = [batch[:1], batch, batch[:2, :, :13, :11]]
    forwards = list(map(predictor_of(model).run, batches))
    assert len(set(compiled)) == 3
    backwards = list(map(predictor_of(model).run, reversed(batches)))
    assert all(map(np.array_equal, forwards, reversed(backwards)))
    monkeypatch.setenv("ZOO_WINOGRAD", "0")
    compiled.clear()
    assert_parity(forwards, list(map(predictor_of(model).run, batches)))
    assert compiled == [len(model.spec.graph.nodes)]


def test_the_last_pictures_of_a_job_need_no_second_model(model, compiled):
    pictures = list(np.random.default_rng(0).integers(0, 256, (10, 16, 16, 3), np.uint8))
    predictor = predictor_of(model)
    results = predictor.predict(pictures)
    assert (len(results), len(compiled)) == (10, 1)
    (alone,) = predictor.predict(pictures[8])
    assert results[8].predictions[0].score == pytest.approx(alone.predictions[0].score, rel=1e-4)


def test_zoo_verbose_names_the_layers_and_their_tiles(model, monkeypatch, caplog):
    predictor_of(model)
    assert "Winograd" not in caplog.text
    monkeypatch.setenv("ZOO_VERBOSE", "1")
    predictor_of(model)
    alone, in_batch = (message for message in caplog.messages if "Winograd" in message)
    assert ("large F(" in alone, "small F(" in alone, "small F(" in in_batch) == (True, False, True)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("yolov3_tiny", {"engine": "openvino"}),
        ("yolov3_tiny", {"backend": "tf"}),
        ("yolov3_tiny", {"backend": "paddle"}),
        ("yolox_tiny", {"engine": "openvino"}),
        ("unet_resnet18", {"engine": "openvino"}),
        ("dan", {"engine": "openvino"}),
    ],
)
def test_a_model_of_any_task_runs_tiled(name, how, monkeypatch):
    def tile_the_first(graph, *_):
        return dict.fromkeys([node.name for node in graph.nodes if can_tile(node.op)][:3], (4, 4))

    monkeypatch.setattr(winograd, "find_costs", lambda _: COSTS["avx2"])
    monkeypatch.setattr(winograd, "choose_tiles", tile_the_first)
    spec = zoo.describe(name, input_size=64)
    model, batch = Loaded(spec, lively_weights(spec.graph)), noise(spec)
    actual = zoo.Predictor(model, data_format="NCHW", **how).run(batch)
    monkeypatch.setattr(winograd, "choose_tiles", lambda *_: {})
    expected = predictor_of(model).run(batch)
    assert not np.array_equal(actual[0], expected[0])
    assert_parity(actual, expected)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_every_feature_map_of_published_weights_keeps_parity_on_photos(name, data, monkeypatch):
    monkeypatch.setattr(winograd, "cpu_traits", lambda: {"avx2"})  # whose costs tile the most
    layers = zoo.describe(name).graph.features
    tiled = zoo.Predictor(name, engine="openvino", outputs=layers)
    batch = tiled.preprocess(data / "photos")
    monkeypatch.setenv("ZOO_WINOGRAD", "0")
    actual, expected = tiled.run(batch), zoo.Predictor(name, engine="openvino", outputs=layers).run(batch)
    assert not np.array_equal(actual[-1], expected[-1])
    assert_parity(actual, expected)

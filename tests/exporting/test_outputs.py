"""An export's outputs, taken by position and by name with each framework's own calls."""

import json
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.exporting.test_export import TARGETS
from tests.support import ROOT, assert_parity, noise, outputs
from zoo.graph import ops
from zoo.graph.builder import Builder
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import FeatureMaps
from zoo.weights.formats import safetensors


def run_litert(path, batch, names):
    import tensorflow as tf

    interpreter = tf.lite.Interpreter(path)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], batch)
    interpreter.invoke()
    by_position = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
    by_name = tf.lite.Interpreter(path).get_signature_runner()(input=batch)
    assert_parity([by_name[name] for name in names], by_position)
    return by_position


def run_saved_model(path, batch, names):
    import tensorflow as tf

    model = tf.saved_model.load(path)
    by_name = model.serve(batch)
    return [by_name[name] for name in names]


def run_keras(path, batch, names):
    import keras

    return keras.models.load_model(path)(batch)


def run_paddle(path, batch, names):
    import paddle

    return paddle.jit.load(f"{path}/model")(paddle.to_tensor(batch))


def run_onnx(path, batch, names):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    assert [output.name for output in session.get_outputs()] == names
    return session.run(None, {"input": batch})


RUNS = {"litert": run_litert, "savedmodel": run_saved_model, "keras": run_keras, "paddle": run_paddle, "onnx": run_onnx}


def assert_exports_in_order(source, kind, folder):
    done = zoo.export(source, folder / TARGETS[kind], kind, data_format="NHWC", backend="paddle")
    names = list(json.loads(Path(done.notes).read_text())["outputs"])
    batch = noise(zoo.describe(source), 1)
    actual = RUNS[kind](done.target, np.ascontiguousarray(batch.transpose(0, 2, 3, 1)), names)
    expected = outputs(zoo.load(source, "paddle"), batch)
    assert_parity([np.array(output) for output in actual], [output.transpose(0, 2, 3, 1) for output in expected])
    return done


def save_graph(graph, folder):
    spec = ModelSpec(graph, FeatureMaps(), zoo.Preprocessing(), name="maps")
    safetensors.write(folder / "m.safetensors", spec, lively_weights(graph))
    return folder / "m.safetensors"


@pytest.mark.parametrize("case", ["litert_output_order", "litert_two_upsamples"])
def test_litert_has_the_order_and_the_shapes_of_the_notes(case, tmp_path):
    import tensorflow as tf

    done = assert_exports_in_order(ROOT / "tests/cases" / case / "model.safetensors", "litert", tmp_path)
    declared = [output["shape_signature"].tolist() for output in tf.lite.Interpreter(done.target).get_output_details()]
    assert declared == [[-1, *shape[1:]] for shape in json.loads(Path(done.notes).read_text())["outputs"].values()]


@pytest.mark.parametrize("kind", TARGETS)
def test_twelve_outputs_of_one_shape_keep_their_order(kind, tmp_path):
    """By the alphabet, output_10 would come before output_2."""
    g = Builder((4, 4), 3)
    graph = g.finish(*(g.conv(f"head{index}", g.input, 2, 1) for index in range(12)))
    assert_exports_in_order(save_graph(graph, tmp_path), kind, tmp_path)


def test_upsamplings_of_every_kind_in_a_row_export_to_litert(tmp_path):
    g = Builder((3, 5), 3)
    x = g.input
    for factor, method in [((3, 2), "nearest"), ((2, 2), "bilinear"), ((1, 7), "nearest"), ((2, 2), "nearest")]:
        x = g.apply(ops.Upsample(factor, method), x)
    assert_exports_in_order(save_graph(g.finish(g.conv("head", x, 2, 1)), tmp_path), "litert", tmp_path)

"""A damaged or oversized ONNX file gives one ZooError. `python -m benchmarks.limits` measures the time and memory."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import zoo
from tests import support
from tests.fuzzing import EXAMPLES, ODD_NUMBERS, assert_raises_only_zoo_error, mutated
from tests.importers import test_onnx_detectors as detectors
from tests.importers.onnx.models import Net, normal, positive
from tests.importers.onnx.oversized import CASES
from zoo.importers.onnx import metadata
from zoo.importers.onnx.files import CONVERTERS

SLOW = ("100,000", "150,000", "1,000")


@pytest.mark.parametrize(
    "title", support.with_exhaustive(CASES, [title for title in CASES if not any(count in title for count in SLOW)])
)
def test_a_file_is_refused_by_name(title, tmp_path, cli):
    write, words, command = CASES[title]
    file = write(tmp_path)
    code, _, error = cli(*(each.format(file) for each in command))
    assert (code, error.count("error:")) == (2, 1)
    assert words in error
    assert file.name in error
    assert not list(tmp_path.rglob("*.safetensors"))


def sound_model():
    net = Net()
    x = net.Conv(net.Pad("x", [0, 0, 1, 1] * 2, mode="reflect"), normal(4, 3, 2, 2), strides=[1, 1], group=1)
    x = net.Clip(net.BatchNormalization(x, *[positive(4)] * 4, epsilon=1e-3), 0.0, 6.0)
    y = net.Resize(
        net.AveragePool(x, kernel_shape=[2, 2], pads=[1, 1, 0, 0]), None, [1.0, 1.0, 2.0, 2.0], mode="linear"
    )
    y = net.Slice(net.ConvTranspose(y, normal(4, 2, 1, 1), dilations=[1, 1]), [0, 0], [7, 9], [2, 3], [1, 1])
    x = net.Transpose(net.Reshape(net.Concat(x, net.Tile(y, [1, 2, 1, 1]), axis=1), [1, 2, 4, -1]), perm=[0, 2, 1, 3])
    x = net.Gather(net.ReduceMean(x, axes=[2, 3], keepdims=0), [0, 2, 1], axis=1)
    net.Softmax(net.Gemm(x, normal(2, 3), transB=1), axis=1)
    return net.model()


def with_other_bytes(model, rng):
    content = bytearray(model.SerializeToString())
    if rng.random() < 0.1:
        return content[: rng.randrange(len(content))]
    for _ in range(rng.choice([1, 1, 3])):
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    return content


def with_other_fields(model, rng):
    """It still parses, so the fault reaches the converters."""
    graph = model.graph
    node, tensor = rng.choice(graph.node), rng.choice(graph.initializer)
    attribute = rng.choice([attribute for node in graph.node for attribute in node.attribute])
    match rng.randrange(7):
        case 0:
            node.op_type = rng.choice([kind for kind in CONVERTERS if "." not in kind])
        case 1:
            node.input[rng.randrange(len(node.input))] = rng.choice(["", tensor.name, rng.choice(graph.node).output[0]])
        case 2:
            attribute.i, attribute.f = rng.choice(ODD_NUMBERS), rng.choice([*ODD_NUMBERS, np.nan])
            attribute.ints[:] = [rng.choice([number, rng.choice(ODD_NUMBERS)]) for number in attribute.ints]
        case 3:
            attribute.type = rng.randrange(9)
        case 4:
            rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = rng.choice(ODD_NUMBERS)
        case _:
            array = numpy_helper.to_array(tensor).copy()
            array.flat[rng.randrange(array.size)] = rng.choice(
                ODD_NUMBERS if array.dtype.kind == "i" else [*ODD_NUMBERS, np.nan]
            )
            array = rng.choice([array, array, array, array.ravel()[1:], array[None], array > 0])
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(array), tensor.name))
    return model.SerializeToString()


@pytest.mark.parametrize("mutate", [with_other_bytes, with_other_fields])
def test_a_mutated_file_raises_nothing_but_zoo_error(mutate, tmp_path):
    file = tmp_path / "a.onnx"
    file.write_bytes(sound_model().SerializeToString())
    assert zoo.describe(file).graph.shapes

    def read_mutant(rng):
        file.write_bytes(mutate(sound_model(), rng))
        zoo.describe(file)

    assert_raises_only_zoo_error(read_mutant, file.name)


def test_a_mutated_detector_raises_nothing_but_zoo_error(tmp_path):
    file, models = tmp_path / "a.onnx", []
    for ending in (
        detectors.paddle2onnx_with_background_and_end_pixel,
        detectors.one_nms_a_class_but_the_first,
        detectors.top_k_and_class_offsets,
    ):
        net = detectors.Net()
        models.append(net.save(file, *ending(net)).read_bytes())

    def read_mutant(rng):
        file.write_bytes(with_other_fields(onnx.load_from_string(rng.choice(models)), rng))
        zoo.describe(file)

    assert_raises_only_zoo_error(read_mutant, file.name)


def test_mutated_functions_branches_and_external_data_raise_nothing_but_zoo_error(tmp_path):
    net, file = Net(), tmp_path / "a.onnx"
    end = helper.make_empty_tensor_value_info("y")
    branch = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "", [], [end])
    net.functions = [helper.make_function("local", "f", ["a"], ["b"], [helper.make_node("Neg", ["a"], ["b"])], [])]
    net.Conv(net.add("local.f", net.If(True, then_branch=branch, else_branch=branch)), normal(1, 3, 1, 1))
    kernel = net.initializers[-1]
    (tmp_path / "data").write_bytes(kernel.raw_data)
    onnx.external_data_helper.set_external_data(kernel, "data", offset=0, length=12)
    kernel.ClearField("raw_data")
    file.write_bytes(net.model().SerializeToString())
    assert zoo.describe(file).graph.shapes

    def read_mutant(rng):
        file.write_bytes(with_other_bytes(net.model(), rng))
        zoo.describe(file)

    assert_raises_only_zoo_error(read_mutant, file.name)


def test_mutated_metadata_raises_nothing():
    sound = {"names": "{0: 'a', 1: 'b c'}", "imgsz": "[64, 48]", "Image.NominalPixelRange": "Normalized_0_1"}
    assert metadata.describe(sound).labels == ("a", "b c")
    for rng in map(random.Random, range(EXAMPLES)):
        metadata.describe({key: mutated(text.encode(), rng).decode("latin-1") for key, text in sound.items()})

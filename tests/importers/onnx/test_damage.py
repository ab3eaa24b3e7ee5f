"""A damaged or oversized ONNX file gives one ZooError. `python -m benchmarks.limits` measures the time and memory."""

import os
import random

import numpy as np
import pytest
from onnx import numpy_helper

import zoo
from tests import support
from tests.importers.onnx.models import Net, normal, positive
from tests.importers.onnx.oversized import CASES
from zoo.importers.onnx.files import CONVERTERS

EXAMPLES = int(os.environ.get("ZOO_FUZZ_EXAMPLES", 100))
SLOW = ("100,000", "150,000", "1,000")
ODD = [0, 1, -1, 2, 3, -5, 7, 99, 4097, 2**31, 2**40, 2**63 - 1, -(2**63)]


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
            attribute.i, attribute.f = rng.choice(ODD), rng.choice([*ODD, np.nan])
            attribute.ints[:] = [rng.choice([number, rng.choice(ODD)]) for number in attribute.ints]
        case 3:
            attribute.type = rng.randrange(9)
        case 4:
            rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = rng.choice(ODD)
        case _:
            array = numpy_helper.to_array(tensor).copy()
            array.flat[rng.randrange(array.size)] = rng.choice(ODD if array.dtype.kind == "i" else [*ODD, np.nan])
            array = rng.choice([array, array, array, array.ravel()[1:], array[None], array > 0])
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(array), tensor.name))
    return model.SerializeToString()


@pytest.mark.parametrize("mutate", [with_other_bytes, with_other_fields])
def test_a_mutated_file_raises_nothing_but_zoo_error(mutate, tmp_path):
    file = tmp_path / "a.onnx"
    file.write_bytes(sound_model().SerializeToString())
    assert zoo.describe(file).graph.shapes
    for seed in range(EXAMPLES):
        file.write_bytes(mutate(sound_model(), random.Random(seed)))
        try:
            zoo.describe(file)
        except zoo.ZooError as error:
            assert len(str(error)) < 2000 and file.name in str(error), f"seed {seed}"
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error

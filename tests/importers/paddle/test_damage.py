"""A mutated Paddle program gives a ZooError, and a mutated or oversized YAML of a toolkit only a note."""

import json
import random
import re

import numpy as np
import pytest
import yaml
from paddle.base.proto import framework_pb2 as proto

import zoo
from tests.fuzzing import EXAMPLES, ODD_NUMBERS, assert_raises_only_zoo_error, mutated, with_other_value
from tests.importers.paddle_programs import Fluid, noise
from tests.importers.test_paddle_detectors import multiclass_nms, with_nms, yolo
from tests.importers.test_paddle_toolkits import EXACT, clas
from zoo.graph.task_records import DecodedDetection, FeatureMaps
from zoo.importers.paddle import toolkits
from zoo.importers.paddle.model import CONVERTERS

RESIZE = "{ResizeImage: {size: 8}}"
WITH_CLASS_MAP = clas(RESIZE, after="Topk: {class_id_map_file: names.txt, delimiter: ' '}")
TOOLKIT_FILES = [
    *(text.replace("!!python/tuple", "") for text, _, _ in EXACT.values()),
    WITH_CLASS_MAP,
    clas("{RecResizeImg: {image_shape: [3, 8, 9]}}", after="name: ThreshOutput, label_0: a, label_1: b"),
]


def fluid_detector():
    f = Fluid()
    y = f("conv2d", "Output", Input="x", Filter=noise(7, 4, 3, 3), strides=[1, 1], paddings=[1, 1], groups=1)
    y = f("nearest_interp_v2", X=f("pool2d", X=y, ksize=[2, 2], strides=[1, 1], paddings=[0, 0]), out_h=7, out_w=10)
    size, outputs = np.int32([[7, 10]]), {"Boxes": f.variable("boxes"), "Scores": f.variable("scores")}
    options = {"anchors": [2, 3], "class_num": 2, "downsample_ratio": 1, "conf_thresh": 0.1}
    f.add("yolo_box", {"X": y, "ImgSize": size}, outputs, **options)
    scores = f("transpose2", X="scores", axis=[0, 2, 1])
    return f.fetch(f("multiclass_nms", BBoxes="boxes", Scores=scores, nms_threshold=0.4, background_label=-1))


def with_other_fields(f, rng):
    op = rng.choice(f.block.ops)
    attribute = rng.choice([attribute for op in f.block.ops for attribute in op.attrs])
    small = [number for number in ODD_NUMBERS if abs(number) < 2**31]
    match rng.randrange(6):
        case 0:
            op.type = rng.choice(list(CONVERTERS))
        case 1:
            rng.choice([*op.inputs, *op.outputs]).arguments[:] = rng.choices(
                [variable.name for variable in f.block.vars], k=rng.randrange(3)
            )
        case 2:
            attribute.type = rng.choice(proto.AttrType.values())
        case _:
            attribute.i, attribute.f = rng.choice(small), rng.choice([*ODD_NUMBERS, np.nan])
            attribute.ints[:] = [rng.choice([number, rng.choice(small)]) for number in attribute.ints]
    return f


def test_a_mutated_fluid_detector_raises_nothing_but_zoo_error(tmp_path):
    assert isinstance(zoo.describe(fluid_detector().write(tmp_path)).task, DecodedDetection)
    assert_raises_only_zoo_error(
        lambda rng: zoo.describe(with_other_fields(fluid_detector(), rng).write(tmp_path)), tmp_path
    )


def test_a_mutated_pir_detector_raises_nothing_but_zoo_error(tmp_path):
    file = with_nms(yolo(), multiclass_nms(True, -1)).save(tmp_path) / "model.json"
    document = json.loads(file.read_text())
    assert isinstance(zoo.describe(file).task, DecodedDetection)

    def read_mutant(rng):
        file.write_text(json.dumps(with_other_value(document, rng)))
        zoo.describe(file)

    assert_raises_only_zoo_error(read_mutant, tmp_path)


def test_an_nms_with_a_threshold_that_no_float_holds_stays_raw(tmp_path):
    file = with_nms(yolo(), multiclass_nms(True, -1)).save(tmp_path) / "model.json"
    file.write_text(re.sub(r"0\.2000\d+", "9" * 400, file.read_text()))
    assert isinstance(zoo.describe(file).task, FeatureMaps)


@pytest.mark.parametrize(("params", "name"), [("__params__", "__params__"), (None, "bias")])
def test_mutated_tensors_raise_nothing_but_zoo_error(params, name, tmp_path):
    f = Fluid()
    f.fetch(f("elementwise_add", X="x", Y=f.store(noise(1, 1, 1, 1), "bias"))).write(tmp_path, params=params)
    sound = (tmp_path / name).read_bytes()
    assert zoo.describe(tmp_path).graph.nodes

    def read_mutant(rng):
        (tmp_path / name).write_bytes(mutated(sound, rng))
        zoo.describe(tmp_path)

    assert_raises_only_zoo_error(read_mutant, tmp_path)


def with_other_text(text, rng):
    return mutated(text.encode(), rng)


def with_other_entry(text, rng):
    return yaml.safe_dump(with_other_value(yaml.safe_load(text), rng)).encode()


@pytest.mark.parametrize("mutate", [with_other_text, with_other_entry])
def test_a_toolkits_mutated_yaml_raises_nothing(mutate, tmp_path):
    for rng in map(random.Random, range(EXAMPLES)):
        (tmp_path / "inference.yml").write_bytes(mutate(rng.choice(TOOLKIT_FILES), rng))
        (tmp_path / "names.txt").write_bytes(with_other_text("0 a\n1 b c\n", rng))
        assert all(len(note) < 2000 for note in toolkits.describe(tmp_path).notes)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (lambda: "#" * 2**20, "limit of 1 MB"),
        (lambda: f"a: {'[' * 100}{']' * 100}", "64 levels"),
        (lambda: f"a: &a [{'1,' * 2000}]\nb: [{'*a,' * 2000}]", "1,000,000 values"),
        (lambda: f"a: {'9' * 9000}", "8,192 characters"),
    ],
)
def test_a_toolkits_oversized_yaml_gives_a_note(more, words, tmp_path):
    (tmp_path / "inference.yml").write_text(clas(RESIZE) + more())
    description = toolkits.describe(tmp_path)
    assert description.preprocessing is None
    assert words in description.notes[0]


def test_an_oversized_class_id_map_gives_a_note(tmp_path):
    (tmp_path / "inference.yml").write_text(WITH_CLASS_MAP)
    (tmp_path / "names.txt").write_text("0 " + "a" * 2**22)
    description = toolkits.describe(tmp_path)
    assert description.labels == ()
    assert "limit of 4 MB" in description.notes[0]

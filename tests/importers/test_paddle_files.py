"""Paddle's inference programs as files: finding their parts, naming their layers, running them, and damage."""

import importlib.util
import json
import random
import re
import shutil
import sys

import numpy as np
import paddle
import pytest
from paddle import nn
from PIL import Image

import zoo
from tests import support
from tests.fuzzing import EXAMPLES
from tests.graph import imported_ops, reference, test_ops
from tests.importers.gradients import first_layer_gradient
from tests.importers.paddle.oversized import CASES
from tests.importers.paddle_programs import (
    BATCH,
    SHAPE,
    Fluid,
    compute,
    compute_outputs,
    noise,
    open_program,
    tensor_bytes,
)
from tests.test_fuzz import MODEL
from zoo.backends import lookup as backends
from zoo.base.arrays import difference
from zoo.base.errors import ZooError
from zoo.graph.spec import BuiltSpec
from zoo.loading.reference import Loaded
from zoo.paddle.model import inference_mode
from zoo.weights.foreign import CannotRun, Lifting

KERNEL, BIAS = noise(3, 4, 3, 3), noise(3)


def small_fluid(kernel_name="conv1_weights"):
    f = Fluid()
    y = f("conv2d", "Output", Input="x", Filter=f.store(KERNEL, kernel_name), strides=[1, 1], paddings=[1, 1])
    y = f("relu", X=f("elementwise_add", X=y, Y=f.store(BIAS, "conv1_offset"), axis=1))
    shift = f("fill_constant", shape=[1], dtype=5, value=1.0)
    return f.fetch(f("elementwise_add", X=f("reshape2", X=y, shape=[0, 210]), Y=shift))


def small_fluid_output():
    y = nn.functional.conv2d(*map(paddle.to_tensor, (BATCH, KERNEL, BIAS)), padding=1)
    return nn.functional.relu(y).flatten(1).numpy() + 1


class SmallNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(4, 4, 3, padding=1), nn.BatchNorm2D(4), nn.ReLU())
        self.twice = nn.Conv2D(4, 4, 1)
        self.drop = nn.Dropout(0.25)
        self.head = nn.Linear(280, 3)
        self.register_buffer("offsets", paddle.to_tensor(noise(7, 10)))

    def forward(self, x):
        y = self.twice(self.twice(self.stem(x)) + self.offsets)
        return self.head(self.drop(y.reshape([-1, 280])))


@pytest.fixture(scope="module")
def small_pir(tmp_path_factory):
    """Its folder, and what the layer gave."""
    folder, layer = tmp_path_factory.mktemp("pir"), SmallNet()
    with inference_mode(layer):
        expected = layer(paddle.to_tensor(BATCH)).numpy()
        paddle.jit.save(layer, str(folder / "inference"), [paddle.static.InputSpec([None, *SHAPE])])
    return folder, expected


def run(path):
    return support.outputs(zoo.load(path, "paddle"), BATCH)[0]


@pytest.mark.parametrize(
    ("program", "params"),
    [
        ("__model__", "__params__"),
        ("__model__", "params"),
        ("model", "params"),
        ("__model__", None),
        ("net.pdmodel", "net.pdiparams"),
        ("net.pdmodel", "other.pdiparams"),
    ],
)
def test_the_folder_and_each_of_its_files_open_the_model(program, params, tmp_path):
    folder = small_fluid().write(tmp_path, program, params)
    (folder / "deploy.yaml").write_text("Deploy: {}")
    (folder / "net.pdiparams.info").write_bytes(b"a pickle, which must stay shut")
    for path in (folder, *folder.iterdir()):
        model = support.open_file(str(path)).foreign
        support.assert_parity(compute(model, *model.program.outputs), small_fluid_output())


def test_other_files_beside_a_program_read_as_before(tmp_path):
    small_fluid().write(tmp_path, "net.pdmodel", "net.pdiparams")
    paddle.save({"fc.weight": paddle.ones([2, 3])}, str(tmp_path / "net.pdparams"))
    (tmp_path / "mine.yaml").write_text(MODEL)
    assert list(support.open_file(tmp_path / "net.pdparams").tensors) == ["fc.weight"]
    assert zoo.describe(tmp_path / "mine.yaml").graph.input_shape[0] == 3


def test_of_several_programs_one_must_be_named(tmp_path):
    for name in "ab":
        small_fluid().write(tmp_path, f"{name}.pdmodel", f"{name}.pdiparams")
    with pytest.raises(ZooError, match=r"several Paddle programs: a\.pdmodel, b\.pdmodel"):
        open_program(tmp_path)
    support.assert_parity(run(tmp_path / "b.pdiparams"), small_fluid_output())


@pytest.mark.parametrize(
    ("missing", "beside", "words"),
    [
        ("net.pdmodel", None, "their program is not beside it"),
        ("net.pdiparams", None, "there is no net.pdiparams"),
        ("net.pdiparams", "net.pdparams", "saved for training"),
    ],
)
def test_a_missing_part_is_named(missing, beside, words, tmp_path):
    small_fluid().write(tmp_path, "net.pdmodel", "net.pdiparams")
    (tmp_path / missing).unlink()
    [left] = tmp_path.iterdir()
    if beside:
        (tmp_path / beside).touch()
    with pytest.raises(ZooError, match=words):
        open_program(left)


def test_a_pir_program_keeps_its_layers(small_pir):
    folder, expected = small_pir
    support.assert_parity(run(folder / "inference.json"), expected)
    graph = zoo.describe(zoo.load(folder, "paddle")).graph
    kinds = {node.name: type(node.op).__name__ for node in graph.nodes}

    def uncounted(names):
        """Paddle counts the layers of one class over the whole process."""
        return [re.sub(r"_\d+\b", "", name) for name in names]

    assert uncounted(kinds)[:3] == ["sequential.conv2d", "sequential.batch_norm2d", "sequential.relu"]
    assert {"BatchNorm", "Dropout"} <= set(kinds.values())
    assert uncounted(graph.heads) == ["linear"]
    assert uncounted(node.shares for node in graph.nodes if node.shares) == ["conv2d"]
    assert [node.op.learnt for node in graph.nodes if kinds[node.name] == "Table"] == [False]


def test_fluids_layers_are_named_after_their_weights(tmp_path):
    f = Fluid()
    kernel = f.store(noise(8, 4, 1, 1), "conv1_weights")
    y = f("conv2d", "Output", Input="x", Filter=kernel, strides=[1, 1], paddings=[0, 0])
    slots = ("Scale", "Bias", "Mean", "Variance")
    tensors = {slot: f.store(np.ones(8, np.float32), f"bn1_{slot.lower()}") for slot in slots}
    f.fetch(f("batch_norm", "Y", X=y, **tensors, is_test=True))
    assert list(open_program(f.write(tmp_path)).lift().spec.graph.layers) == ["conv1", "bn1"]


def test_each_value_of_a_variable_that_is_assigned_twice_can_be_an_output(tmp_path):
    f = Fluid()
    f.add("scale", {"X": "x"}, {"Out": f.variable("y")}, scale=2.0)
    f.add("relu", {"X": "y"}, {"Out": "y"})
    model = open_program(f.fetch("y").write(tmp_path))
    expected = [2 * BATCH, np.maximum(2 * BATCH, 0)]
    support.assert_parity(model.run_program({"x": BATCH}, ["y@1", "y"]), expected)
    support.assert_parity([compute(model, name) for name in ("y@1", "y")], expected)


def edit_pir(small_pir, folder, edit):
    shutil.copytree(small_pir[0], folder, dirs_exist_ok=True)
    document = json.loads((folder / "inference.json").read_text())
    edit(document["program"]["regions"][0]["blocks"][0]["ops"])
    (folder / "inference.json").write_text(json.dumps(document))
    return folder


def first(ops, kind):
    return next(op for op in ops if op["#"] == f"1.{kind}")


def test_later_ops_read_what_an_op_wrote_in_place(small_pir, tmp_path):
    def edit(ops):
        relu = first(ops, "relu")
        relu["#"] = "1.relu_"
        next(op for op in ops if {"%": relu["O"][0]["%"]} in op.get("I", ()))["I"][0] = relu["I"][0]

    support.assert_parity(run(edit_pir(small_pir, tmp_path, edit)), small_pir[1])


def test_ops_that_we_do_not_know_are_listed_and_never_run(tmp_path):
    f = small_fluid()
    [sound] = f.block.ops[-1].inputs[0].arguments
    f.add("save", {"X": sound}, {}, file_path=str(tmp_path / "written"), overwrite=True)
    unknown = f("while", X=f("py_func", X=sound, forward_callable_id=0))
    model = open_program(f.fetch(unknown).write(tmp_path))
    for attempt in (model.lift, lambda: model.run_program({"x": BATCH}, [unknown])):
        with pytest.raises(ZooError, match="cannot convert: py_func, while"):
            attempt()
    support.assert_parity(model.run_program({"x": BATCH}, [sound]), [small_fluid_output()])
    assert not (tmp_path / "written").exists()


def test_running_the_original_leaves_paddle_as_it_was(small_pir, tmp_path):
    def state():
        flags = paddle.base.core.globals()
        return paddle.in_dynamic_mode(), paddle.get_device(), {name: flags[name] for name in flags.keys()}  # noqa: SIM118

    before = state()
    for folder in (small_pir[0], small_fluid().write(tmp_path)):
        lifted = open_program(folder).lift()
        lifted.original.run(BATCH, list(lifted.original.layers))
    assert state() == before


def test_an_op_that_paddle_has_dropped_leaves_the_model_unchecked(tmp_path):
    f = Fluid()
    lifted = open_program(f.fetch(f("pad2d", X="x", paddings=[1, 1, 1, 1])).write(tmp_path)).lift()
    with pytest.raises(CannotRun, match="pad2d"):
        lifted.original.run(BATCH, lifted.spec.graph.outputs)


def test_without_paddle_the_original_cannot_run(tmp_path, monkeypatch):
    lifted = open_program(small_fluid().write(tmp_path)).lift()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(CannotRun, match="not installed"):
        lifted.original.run(BATCH, lifted.spec.graph.outputs)


@pytest.mark.exhaustive
@pytest.mark.parametrize("make", [lambda: test_ops.every_op((8, 11), flatten=True), *imported_ops.MODELS])
def test_each_of_our_ops_comes_back_from_an_export(make, tmp_path):
    spec, weights = make()
    zoo.export(Loaded(spec, weights), tmp_path / "export", "paddle")
    bare = tmp_path / "bare"
    bare.mkdir()
    for name in ("model.json", "model.pdiparams"):
        shutil.copy(tmp_path / "export" / name, bare)
    model, batch = open_program(bare), support.noise(spec)
    by_name = zip(model.program.outputs, reference.run(spec.graph, weights, batch), strict=True)
    # The input itself, in either layout, cannot be an output.
    expected = {name: y for name, y in by_name if not np.array_equal(np.sort(y, None), np.sort(batch, None))}
    lifted = model.lift(Lifting(spec.input_size, tuple(expected)))
    actual = compute_outputs(lifted, batch)
    for (name, right), ours in zip(expected.items(), actual, strict=True):
        assert difference(ours.ravel(), right.ravel()) < 1e-4, name


# The size of each, where its program leaves that free.
SHARED = {
    "facemask_ssd_fluid": None,
    "humanseg_v1_lite": (192, 192),
    "ocr_cls": (48, 192),
    "pplcnet_x0_25_textline": None,
    "ppyolo_tiny_trash": None,
}


@pytest.mark.parametrize("name", support.with_exhaustive(SHARED, ["pplcnet_x0_25_textline"]))
def test_a_real_program_agrees_with_paddle(name, backend, layout, data):
    lifted = open_program(data / "models/paddle" / name).lift(Lifting(SHARED[name]))
    graph = lifted.spec.graph
    model = backends.load(backend).build(BuiltSpec(lifted.spec, layout), lifted.weights)
    photos = [Image.open(path).convert("RGB") for path in sorted((data / "photos").glob("*.jpg"))[:3]]
    batch = np.float32([photo.resize(graph.input_shape[:0:-1]) for photo in photos]).transpose(0, 3, 1, 2) / 255
    assert len(batch) == 3
    for part in (batch[:1], batch):
        support.assert_parity(support.outputs(model, part), lifted.original.run(part, graph.outputs))
    gradient = first_layer_gradient(model, batch[:2])
    assert np.isfinite(gradient).all() and gradient.any()


def fluid_op(f, kind):
    return next(op for op in f.block.ops if op.type == kind)


def set_shape(f, kind, shape):
    next(attribute for attribute in fluid_op(f, kind).attrs if attribute.name == "shape").ints[:] = shape


def fluid_damage(edit=lambda f: None, params="__params__", **options):
    def write(small_pir, folder):
        f = small_fluid(**options)
        edit(f)
        return f.write(folder, params=params)

    return write


def file_damage(write, name, change):
    def damage(small_pir, folder):
        path = write(small_pir, folder) / name
        path.write_bytes(change(path.read_bytes()))
        return folder

    return damage


def pir_damage(edit=lambda ops: None):
    return lambda small_pir, folder: edit_pir(small_pir, folder, edit)


def fluid_cycle(f):
    fluid_op(f, "elementwise_add").inputs[1].arguments[:] = fluid_op(f, "relu").outputs[0].arguments


def pir_cycle(ops):
    first(ops, "conv2d")["I"][0] = {"%": first(ops, "relu")["O"][0]["%"]}


def set_pir_attribute(ops, kind, name, value):
    next(attribute for attribute in first(ops, kind)["A"] if attribute["N"] == name)["AT"]["D"] = value


def halved(data):
    return data[: len(data) // 2]


DAMAGE = {
    "a .json cut short": (file_damage(pir_damage(), "inference.json", halved), "inference.json is damaged"),
    "weights cut short": (file_damage(pir_damage(), "inference.pdiparams", halved), "cut short"),
    "a tensor too many": (
        file_damage(fluid_damage(), "__params__", lambda data: data + tensor_bytes(BIAS)),
        "left over",
    ),
    "a cycle in a .pdmodel": (fluid_damage(fluid_cycle), "cycle"),
    "a cycle in a .json": (pir_damage(pir_cycle), "cycle"),
    "a huge constant in a .json": (pir_damage(lambda ops: set_pir_attribute(ops, "full", "shape", [2**40])), "limit"),
    "a huge input": (pir_damage(lambda ops: first(ops, "data")["O"][0]["TT"]["D"][1].__setitem__(3, 2**40)), "limit"),
    "a wrong shape in a .pdmodel": (fluid_damage(lambda f: set_shape(f, "reshape2", [0, 11])), "the shape (1, 11)"),
    "a wrong shape in a .json": (pir_damage(lambda ops: ops[0]["O"]["TT"]["D"][1].append(2)), "program declares"),
    "a path outside the folder": (fluid_damage(params=None, kernel_name="../outside"), "outside its folder"),
}

# Prints what each folder gives. Any error but ours ends it.
_OPEN_EACH = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30,) * 2)
from pathlib import Path
from zoo.base.errors import ZooError
from zoo.loading import formats
answers = []
for folder in sys.argv[1:]:
    try:
        formats.read_file(Path(folder)).foreign.lift()
        answers.append("")
    except ZooError as error:
        answers.append(str(error))
assert not {"paddle", "tensorflow"} & set(sys.modules)
print(json.dumps(answers))
"""
needs_memory_cap = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")


def open_under_a_cap(folders):
    return json.loads(support.python("-c", _OPEN_EACH, *folders, env={"OPENBLAS_NUM_THREADS": "1"}).stdout)


@needs_memory_cap
def test_each_kind_of_damage_gets_a_clear_error_within_2_gb_and_without_a_framework(small_pir, tmp_path):
    folders = [write(small_pir, tmp_path / str(index)) for index, (write, _) in enumerate(DAMAGE.values())]
    for (title, (_, words)), folder, error in zip(DAMAGE.items(), folders, open_under_a_cap(folders), strict=True):
        assert words in error and str(folder) in error, title


@needs_memory_cap
@pytest.mark.parametrize("slow", support.with_exhaustive([False, True], [False]))
def test_a_program_past_a_limit_is_refused_within_2_gb(slow, tmp_path_factory):
    cases = {title: case for title, case in CASES.items() if ("25,000" in title) == slow}
    paths = [write(tmp_path_factory.mktemp("case")) for write, _, _ in cases.values()]
    for (title, (_, words, _)), path, error in zip(cases.items(), paths, open_under_a_cap(paths), strict=True):
        assert words in error and str(path) in error, title


@needs_memory_cap
def test_a_few_of_many_columns_are_picked_within_2_gb(tmp_path):
    f = Fluid((1, 1, 2**28))
    f.fetch(f("slice", Input="x", axes=[3], starts=[0], ends=[2]), f("nearest_interp_v2", X="x", out_h=1, out_w=2))
    assert open_under_a_cap([f.write(tmp_path)]) == [""]


def mutate(data, rng):
    """A number of the JSON replaced, or else a few bytes."""
    if data.startswith(b"{"):
        number = rng.choice(list(re.finditer(rb"(?<=[:,\[]) ?-?\d+(\.\d+)?(?=[,\]}])", data)))
        odd = rng.choice([b"0", b"-1", b"-7", b"2", b"3000", b"99999999", b"9" * 30, b"0.5", b"null", b"[]", b'"a"'])
        return data[: number.start()] + odd + data[number.end() :]
    place = rng.randrange(len(data))
    return data[:place] + bytes([rng.choice([0, 1, 2, 127, 255, rng.randrange(256)])]) + data[place + 1 :]


@needs_memory_cap
def test_seeded_mutations_open_or_get_our_error(small_pir, tmp_path):
    rng, folders = random.Random(0), []
    for index in range(2 * EXAMPLES):
        write, name = (fluid_damage(), "__model__") if index % 2 else (pir_damage(), "inference.json")
        folders.append(file_damage(write, name, lambda data: mutate(data, rng))(small_pir, tmp_path / str(index)))
    errors = open_under_a_cap(folders)
    assert 0 < errors.count("") < len(errors)
    assert all(str(folder) in error for folder, error in zip(folders, errors, strict=True) if error)

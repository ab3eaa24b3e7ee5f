"""What loading parses beside the tensors, on seeded mutations of a sound file: it reads them, or raises ZooError."""

import json
import shutil
from contextlib import suppress
from unittest.mock import Mock

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import zoo
from tests.fuzzing import fuzz
from tests.loading.test_transformers import CONFIG, INDEX, PROCESSOR, sharded
from tests.support import ROOT, open_file
from zoo.backends.export_format import Artifact
from zoo.backends.final_boxes import BoxChoice
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.task_records import Detection, Segmentation, Suppression
from zoo.loading import export_notes, outline
from zoo.loading.reference import File
from zoo.loading.resolve import load_to_run
from zoo.weights.foreign import Lifted
from zoo.weights.formats import safetensors

STRETCHED = zoo.Preprocessing("stretch")


def artifact_of(kind):
    g = zoo.Builder(8)
    x = g.conv("conv", g.input, 7, 1, 2, bias=True)
    if kind == "classifier":
        graph = g.finish(g.activation(g.dense("fc", g.global_pool(x), 2), "softmax"))
        return Artifact(zoo.ModelSpec(graph, labels=("a", "b")), {}, "NCHW")
    if kind == "segmenter":
        graph = g.finish(g.apply(ops.ToTensor(channels_last=True), x))
        return Artifact(zoo.ModelSpec(graph, Segmentation(), STRETCHED), {}, "NCHW")
    spec = zoo.ModelSpec(g.finish(x), Detection((((3.0, 4.0),),)), STRETCHED)
    if kind == "detector":
        return Artifact(spec, {}, "NHWC", free_size=False)
    choice = BoxChoice(Suppression(), top_k=5, candidates=16, classes=2, size=(8, 8))
    return Artifact(spec, {}, "NHWC", postprocess=Mock(), box_choice=choice)


def write_notes(artifact, file):
    file.write_text(json.dumps(export_notes.describe_export(artifact, "onnx")))
    return file


def outline_of(artifact, path):
    """As the engine `exported` makes it."""
    _, notes = export_notes.read_export(path)
    outline.sketch_outputs(notes, notes.input_size)
    shapes = [tuple(length or 4 for length in shape) for shape in artifact.outputs.values()]
    notes.check_shapes(shapes)
    return outline.draw_outline(notes, notes.input_size, shapes)


@pytest.mark.parametrize("kind", ["classifier", "segmenter", "detector", "nms"])
def test_mutated_notes_of_an_export_raise_nothing_but_zoo_error(kind, toy, monkeypatch, tmp_path):
    artifact = artifact_of(kind)
    lifted = Lifted(artifact.spec, lively_weights(artifact.spec.graph), [], toy)
    monkeypatch.setattr(type(toy), "lift", lambda *_: lifted)

    def read():
        with suppress(zoo.ZooError):  # so that the outline is tried too
            zoo.describe("m.toy")
        return outline_of(artifact, tmp_path / "m.toy")

    fuzz(write_notes(artifact, tmp_path / "m.toy.json"), read)


@pytest.mark.parametrize("layout", [None, {"shape": [7, 4], "order": "HWC"}])
def test_notes_whose_mask_has_no_rows_and_columns_are_refused(layout, toy, tmp_path):
    artifact = artifact_of("classifier")
    notes = export_notes.describe_export(artifact_of("segmenter"), "onnx") | {"outputs": {"output": [None, 2]}}
    notes["mask"]["layout"] = layout
    (tmp_path / "m.toy.json").write_text(json.dumps(notes))
    with pytest.raises(zoo.ZooError, match="mask"):
        outline_of(artifact, tmp_path / "m.toy")


def test_notes_that_claim_an_nms_which_the_file_lacks_are_refused(toy, tmp_path):
    artifact = artifact_of("classifier")
    notes = export_notes.describe_export(artifact, "onnx") | {"nms": {"score_threshold": 0.3, "classes": 2}}
    (tmp_path / "m.toy.json").write_text(json.dumps(notes))
    with pytest.raises(zoo.ZooError, match="not the outputs that `--nms` gives"):
        outline_of(artifact, tmp_path / "m.toy")


@pytest.mark.parametrize("name", [CONFIG, PROCESSOR, INDEX])
def test_a_mutated_file_of_a_repository_raises_nothing_but_zoo_error(name, tmp_path):
    sharded(tmp_path, "resnet")
    fuzz(tmp_path / name, lambda: open_file(tmp_path))


def test_a_mutated_module_raises_nothing_but_zoo_error(tmp_path):
    """In the legacy format, where no checksum of a zip archive guards the pickle."""
    shutil.copyfile(ROOT / "tests/oracle/objects/legacy_module.pt", file := tmp_path / "m.pt")
    fuzz(file, lambda: open_file(file))


def test_a_mutated_record_of_int8_raises_nothing_but_zoo_error(tmp_path):
    stored = ROOT / "tests/stored/2/int8/model.safetensors"
    tensors = load_file(stored)
    with safe_open(stored, "numpy") as file:
        header = json.loads(file.metadata()[safetensors.KEY])
    del header["crc32"]
    (part := tmp_path / "int8.json").write_text(json.dumps(header["int8"]))

    def read():
        """With a true checksum, which would else stop every mutant before its record is read."""
        try:
            record = header | {"int8": json.loads(part.read_bytes())}
        except ValueError:
            return None
        record["crc32"] = safetensors._checksum(record, tensors)
        save_file(tensors, tmp_path / "m.safetensors", {safetensors.KEY: json.dumps(record)})
        return load_to_run(File(tmp_path / "m.safetensors"), keeps_int8=True).int8

    fuzz(part, read)

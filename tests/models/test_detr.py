"""DETR from pictures to answers, in every engine and format. The expected values are transformers'."""

import json

import numpy as np
import pytest

import zoo
from tests.old_packages import COMPARABLE_PICTURES
from tests.oracle import detr, noise
from tests.support import TINY_DETR, assert_parity, assert_same_weights, outputs
from zoo.data.preprocessing import input_size_for
from zoo.graph.initializers import lively_weights
from zoo.inference.writers.coco_results import number_categories
from zoo.loading.reference import Loaded, parse_model
from zoo.loading.resolve import load_to_run

ENGINES = [{"backend": "tf"}, {"backend": "paddle"}, {"engine": "openvino"}]
OWN = "own resnet"


def saved(folder, case=OWN, config=None, processor=None):
    detr.save_folder(folder, detr.records()[case], config, processor)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="module")
def predictor(folder):
    return zoo.Predictor(folder, engine="openvino", data_format="NCHW")


def assert_gives_transformers_outputs(run, predictor, case=OWN):
    by_picture = [run(predictor.preprocess(picture)) for picture in noise.pictures()[COMPARABLE_PICTURES]]
    expected = [detr.expected()[f"{case} {name}"][COMPARABLE_PICTURES] for name in ("logits", "boxes")]
    assert np.abs(expected[0][0] - expected[0][1]).max() > 1e-2 * np.abs(expected[0]).max()
    assert_parity([np.concatenate(parts) for parts in zip(*by_picture, strict=True)], expected)


def assert_equals_transformers_on(photos, backend, data):
    predictor = zoo.Predictor("detr_resnet50", backend=backend)
    expected = np.load(data / "transformers_outputs/detr-resnet-50.npz")
    for photo in photos:
        logits, boxes = predictor.run(predictor.preprocess(photo))
        assert_parity([logits[0], boxes[0]], [expected[f"{photo.name}:{name}"] for name in ("logits", "boxes")])


def test_the_published_weights_give_transformers_outputs_for_a_photo(data):
    assert_equals_transformers_on([data / "photos/dog.jpg"], "paddle", data)


@pytest.mark.exhaustive
def test_the_published_weights_give_transformers_outputs_for_every_photo(backend, data):
    assert_equals_transformers_on(sorted((data / "photos").iterdir()), backend, data)


@pytest.mark.exhaustive
def test_the_published_weights_score_as_in_transformers(data, cli):
    code, out, _ = cli("eval", "detr_resnet50", "--data", data / "coco", "--backend=tf", "--json")
    assert code == 0
    assert json.loads(out)[0]["map"] >= 0.46


def test_the_published_labels_are_cocos_ids():
    labels = zoo.describe("hf:facebook/detr-resnet-50").labels
    named = [index for index, label in enumerate(labels) if label != "N/A"]
    assert (len(named), labels[18], labels[90]) == (80, "dog", "toothbrush")
    assert [number_categories(labels)[index] for index in named] == named


def test_inputs_have_transformers_sizes():
    spec = zoo.describe("detr_resnet50")
    sizes = [input_size_for(size, spec) for size in detr.picture_sizes()]
    np.testing.assert_array_equal(sizes, detr.expected()["input sizes"])
    assert input_size_for((5000, 1), spec) == (1, 1333)


@pytest.mark.parametrize(
    ("options", "size"),
    [({"input_size": 300}, (300, 400)), ({"input_size": (200, 320)}, (200, 320)), ({"resize": "stretch"}, (800, 800))],
)
def test_one_input_size_is_the_shorter_side_and_two_are_exact(options, size):
    assert input_size_for((640, 480), zoo.describe("detr_resnet50.coco", **options)) == size


@pytest.mark.parametrize("how", ENGINES, ids=str)
def test_each_engine_gives_transformers_outputs_at_every_size(how, folder):
    predictor = zoo.Predictor(folder, **how)
    assert_gives_transformers_outputs(predictor.run, predictor)


def test_a_built_model_takes_every_size(folder, predictor, backend, layout):
    model = zoo.load(folder, backend, data_format=layout)
    assert_gives_transformers_outputs(lambda batch: outputs(model, batch), predictor)


@pytest.mark.parametrize("case", ["auxiliary", "timm dilated"])
def test_other_configs_give_transformers_outputs(case, tmp_path):
    predictor = zoo.Predictor(saved(tmp_path, case), engine="openvino")
    assert_gives_transformers_outputs(predictor.run, predictor, case)


def test_the_config_and_processor_of_transformers_4_mean_the_same(tmp_path):
    expected = zoo.describe(saved(tmp_path, "timm dilated"))
    config = {"backbone_config": None, "backbone": "resnet18", "dilation": True}
    assert zoo.describe(saved(tmp_path, "timm dilated", config, {"size": 48, "max_size": 70})) == expected


@pytest.mark.parametrize("case", [OWN, "timm dilated"])
def test_a_state_dict_of_transformers_5_loads_by_name(case, tmp_path):
    record = detr.records()[case]
    weights = detr.save_folder(tmp_path, record)
    state_dict = {name: weights[saved_as] for name, saved_as in record["state_dict"].items()}
    assert state_dict.keys() != weights.keys()
    model = zoo.load(tmp_path, "paddle")
    expected = zoo.get_weights(model)
    zoo.load_weights(model, lively_weights(zoo.describe(model).graph))
    zoo.load_weights(model, state_dict)
    assert_same_weights(zoo.get_weights(model), expected)


@pytest.mark.parametrize(
    ("config", "processor", "message"),
    [
        ({"architectures": ["DetrForSegmentation"]}, {}, "DetrForSegmentation.*only its ForObjectDetection"),
        ({"architectures": ["DetrModel"]}, {}, "DetrModel"),
        ({"position_embedding_type": "learned"}, {}, "position_embedding_type is 'learned'"),
        ({"decoder_attention_heads": 4}, {}, "differ in ffn_dim or attention_heads"),
        ({"backbone_config": {"model_type": "swin"}}, {}, "model_type is 'swin'"),
        ({"backbone_config": None, "backbone": "convnext_tiny"}, {}, "timm's 'convnext_tiny'"),
        ({}, {"size": {"shortest_edge": 48}}, "shortest_edge with a longest_edge"),
        ({}, {"do_resize": False}, "does not resize"),
    ],
)
def test_a_detr_that_we_do_not_compute_is_refused(config, processor, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.describe(saved(tmp_path, OWN, config, processor))


def test_a_size_that_only_limits_the_longer_side_is_taken_without_its_padding(tmp_path, caplog):
    processor = {"size": {"max_height": 60, "max_width": 60}, "pad_size": {"height": 60, "width": 60}}
    assert input_size_for((100, 50), zoo.describe(saved(tmp_path, OWN, None, processor))) == (30, 60)
    assert "pads each picture" in caplog.text


def test_pictures_of_mixed_sizes_get_transformers_boxes(folder):
    predictor = zoo.Predictor(folder, engine="openvino", labels=["a", "b", "c"])
    results = predictor.predict(noise.pictures(), score_threshold=0)
    found = (detr.expected()[f"{OWN} found {key}"] for key in ("scores", "labels", "boxes"))
    for result, scores, labels, boxes in zip(results, *found, strict=True):
        order = np.argsort(-scores)
        assert [each.index for each in result.predictions] == labels[order].tolist()
        assert [each.score for each in result.predictions] == pytest.approx(scores[order], abs=1e-4)
        inside = np.clip(boxes[order], 0, result.size * 2)
        is_near = np.abs(np.array([each.box for each in result.predictions])[:, None] - inside).max(2) < 0.02
        is_tied = np.abs(scores[order][:, None] - scores[order]) < 1e-4  # which rounding may put in either order
        assert (is_near & is_tied).any(0).all() and (is_near & is_tied).any(1).all()


def test_neither_a_gap_nor_no_object_is_an_answer(folder):
    loaded = load_to_run(parse_model(folder))
    weights = loaded.weights | {"class_labels_classifier.bias": np.float32([30, 10, -10, 30])}
    predictor = zoo.Predictor(Loaded(loaded.spec, weights), engine="openvino")
    assert predictor.predict(noise.pictures()[0])[0].predictions == ()
    (result,) = predictor.predict(noise.pictures()[0], score_threshold=0)
    assert [each.label for each in result.predictions] == ["cat"] * 7


def test_what_cannot_work_is_refused(predictor):
    with pytest.raises(zoo.ZooError, match="needs no NMS"):
        predictor.predict(noise.pictures(), nms_threshold=0.5)
    with pytest.raises(zoo.ZooError, match="differ in size"):
        predictor.preprocess(noise.pictures())
    with pytest.raises(zoo.ZooError, match="cannot be keep_aspect"):
        zoo.describe("yolov3_tiny", resize="keep_aspect")
    with pytest.raises(zoo.ZooError, match="multiple of 4 and of heads"):
        zoo.describe("detr_resnet50", heads=7)


def test_the_preprocess_callables_keep_the_aspect(predictor):
    import tensorflow as tf

    pixels = np.asarray(noise.pictures()[1])
    expected = predictor.preprocess(pixels)[0]
    (mapped,) = tf.data.Dataset.from_tensors(pixels).map(zoo.tf.preprocess(predictor))
    np.testing.assert_array_equal(mapped, expected)
    np.testing.assert_array_equal(zoo.paddle.preprocess(predictor)(pixels), expected)


def test_pictures_of_mixed_sizes_are_scored_by_name_and_reported(folder, predictor, tmp_path, cli):
    """Its own answers are the truth, under other numbers."""
    data = tmp_path / "data"
    data.mkdir()
    images, annotations = [], []
    for index, picture in enumerate(noise.pictures()):
        picture.save(data / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": picture.width, "height": picture.height})
        for each in predictor.predict(picture, score_threshold=0.001)[0].predictions:
            x1, y1, x2, y2 = each.box
            box = {"category_id": {"dog": 5, "cat": 9}[each.label], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            annotations.append(box | {"id": len(annotations) + 1, "image_id": index})
    categories = [{"id": 5, "name": "dog"}, {"id": 9, "name": "cat"}]
    (data / "val.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    files = ["--out", tmp_path / "found.json", "--report", tmp_path / "report"]
    code, out, error = cli("eval", folder, "--data", data, "--engine=openvino", "--json", *files)
    assert code == 0, error
    assert json.loads(out)[0]["map50"] == pytest.approx(1)
    found = json.loads((tmp_path / "found.json").read_text())
    assert [each["category_id"] for each in found] == [each["category_id"] for each in annotations]
    assert "Precision and recall" in (tmp_path / "report/index.html").read_text(encoding="utf-8")


@pytest.mark.exhaustive
def test_int8_calibrates_on_pictures_of_mixed_sizes(folder):
    predictor = zoo.Predictor(folder, precision="int8", calibrate=noise.pictures())
    _, boxes = predictor.run(predictor.preprocess(noise.pictures()[1]))
    assert np.abs(boxes[0] - detr.expected()[f"{OWN} boxes"][1]).mean() < 0.05


def test_an_onnx_export_takes_every_size(folder, predictor, tmp_path, caplog):
    import onnxruntime

    export = zoo.export(folder, tmp_path / "m.onnx", backend="paddle")
    session = onnxruntime.InferenceSession(export.target)
    assert_gives_transformers_outputs(lambda x: session.run(["logits", "pred_boxes"], {"input": x}), predictor)
    assert json.loads((tmp_path / "m.onnx.json").read_text())["preprocessing"]["resize"] == "keep_aspect"
    zoo.load(export.target, "paddle")
    assert "opens at one size, so pictures are stretched to 48x48" in caplog.text


@pytest.mark.exhaustive
def test_keras_itself_opens_an_export_and_takes_every_size(folder, predictor, tmp_path):
    import keras

    zoo.export(folder, tmp_path / "m.keras", data_format="NCHW")
    model = keras.models.load_model(tmp_path / "m.keras")
    assert all(type(operation).__module__.startswith("keras.") for operation in model.operations)
    assert_gives_transformers_outputs(lambda batch: list(map(np.asarray, model(batch))), predictor)
    assert zoo.describe(tmp_path / "m.keras") == predictor.spec


@pytest.mark.parametrize(
    "target",
    [
        "m.onnx",
        "m.tflite",
        "paddle",
        *(pytest.param(each, marks=pytest.mark.exhaustive) for each in ("m.keras", "savedmodel")),
    ],
)
def test_a_decoding_export_has_one_size_and_says_so(target, folder, tmp_path):
    export = zoo.export(folder, tmp_path / target, None if "." in target else target, decode=True)
    assert export.difference < 1e-4
    with open(export.notes, encoding="utf-8") as file:
        notes = json.load(file)
    assert (notes["preprocessing"]["resize"], notes["outputs"]["scores"]) == ("stretch", [None, 7, 3])


def test_an_export_with_nms_keeps_the_best_queries_however_they_overlap(folder, tmp_path):
    import onnxruntime

    zoo.export(folder, tmp_path / "m.onnx", backend="paddle", input_size=(40, 56), nms=True, score_threshold=0, top_k=5)
    predictor = zoo.Predictor(folder, engine="openvino", input_size=(40, 56), data_format="NCHW")
    picture = noise.pictures()[1]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    scores, classes = session.run(["scores", "classes"], {"input": predictor.preprocess(picture)})
    expected = predictor.predict(picture, score_threshold=0, top_k=5)[0].predictions
    assert classes[0].tolist() == [each.index for each in expected]
    assert scores[0] == pytest.approx([each.score for each in expected], abs=1e-4)


@pytest.mark.parametrize("decode", [False, True])
def test_an_onnx_export_opens_again_with_the_same_answers(decode, folder, tmp_path):
    zoo.export(folder, tmp_path / "m.onnx", backend="paddle", input_size=(40, 56), decode=decode)
    picture = noise.pictures()[1]
    (again,) = zoo.Predictor(tmp_path / "m.onnx", engine="openvino").predict(picture, score_threshold=0)
    (expected,) = zoo.Predictor(folder, engine="openvino", input_size=(40, 56)).predict(picture, score_threshold=0)
    assert [each.label for each in again.predictions] == [each.label for each in expected.predictions]
    np.testing.assert_allclose(*([each.box for each in one.predictions] for one in (again, expected)), atol=0.02)


@pytest.mark.parametrize("suffix", [".npz", ".pdparams", pytest.param(".keras", marks=pytest.mark.exhaustive)])
def test_weights_come_back_from_other_formats(suffix, tmp_path):
    spec = zoo.describe("detr_resnet50", **TINY_DETR)
    zoo.save(Loaded(spec, weights := lively_weights(spec.graph)), tmp_path / "m.safetensors")
    zoo.convert(tmp_path / "m.safetensors", tmp_path / f"m{suffix}")
    model = zoo.build("detr_resnet50", "paddle", weights=tmp_path / f"m{suffix}", **TINY_DETR)
    assert_same_weights(zoo.get_weights(model), weights)

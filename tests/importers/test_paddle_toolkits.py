"""The YAML of each toolkit, against OpenCV and Pillow code that takes the steps as that toolkit does."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.data import coffee

import zoo
from zoo.data.preprocessing import preprocess
from zoo.graph.task_records import Classification, Embedding, MultiLabel
from zoo.importers.paddle.toolkits import describe
from zoo.loading.formats import read_file

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
PHOTO = np.ascontiguousarray(coffee()[:397, :])  # 397 x 600: a shorter side of 64 makes the longer 96.7


def clas(*steps, after="Topk: {topk: 5}"):
    return f"PreProcess: {{transform_ops: [{', '.join(steps)}]}}\nPostProcess: {{{after}}}\n"


def detection(*steps):
    return f"arch: YOLO\nPreprocess: [{', '.join(steps)}]\nlabel_list: [cat, 7]\n"


def paddlex(version, *steps, rest=""):
    attributes = "_Attributes: {model_type: classifier, labels: [a, b]}"
    return f"version: {version}\nTransforms: [{', '.join(steps)}]\n{attributes}\n{rest}"


def stretched(height, width, method=cv2.INTER_LINEAR):
    return cv2.resize(PHOTO, (width, height), interpolation=method)


def cropped(resize):
    """The shorter side to 64, and then the middle 56."""
    return resize((97, 64))[4:60, 20:76]


@pytest.fixture
def read(tmp_path):
    def write_and_describe(text, name="inference.yml"):
        (tmp_path / name).write_text(text, "utf-8")
        return describe(tmp_path)

    return write_and_describe


def prepare(description):
    g = zoo.Builder(input_size=description.input_size)
    graph = g.finish(g.dense("fc", g.global_pool(g.input), 2))
    return preprocess(PHOTO, zoo.ModelSpec(graph, preprocessing=description.preprocessing))


CROP = "{CropImage: {size: 56}}"
NORMALIZE = "{NormalizeImage: {scale: 1.0/255.0, order: ''}}"
OPENCV_CROP = cropped(lambda size: cv2.resize(PHOTO, size))
PILLOW_CROP = cropped(lambda size: np.asarray(Image.fromarray(PHOTO).resize(size, Image.Resampling.BICUBIC)))
EXACT = {
    "clas crop": (
        clas("{ResizeImage: {resize_short: 64}}", CROP, NORMALIZE, "{ToCHWImage: null}"),
        lambda pixels: (pixels / 255 - MEAN) / STD,
        OPENCV_CROP,
    ),
    "clas pillow": (
        clas("{ResizeImage: {resize_short: 64, backend: pil, interpolation: bicubic}}", CROP),
        lambda pixels: pixels,
        PILLOW_CROP,
    ),
    "clas width first": (clas("{ResizeImage: {size: [80, 40]}}"), lambda pixels: pixels, stretched(40, 80)),
    "ocr bgr": (
        clas(
            "{DecodeImage: {img_mode: BGR, channel_first: false}}",
            "{DetLabelEncode: null}",
            "{DetResizeForTest: {image_shape: [40, 80]}}",
            "{NormalizeImage: {scale: 1./255., order: hwc}}",
            "{KeepKeys: {keep_keys: [image]}}",
        ),
        lambda pixels: (pixels[..., ::-1] / 255 - MEAN) / STD,
        stretched(40, 80),
    ),
    "detection height first": (
        detection(
            "{type: Resize, target_size: [40, 80], keep_ratio: false, interp: 1}",
            "{type: NormalizeImage, mean: [1, 2, 3], std: [4, 5, 6], is_scale: false}",
            "{type: Permute}",
            "{type: PadStride, stride: 8}",
        ),
        lambda pixels: (pixels - [1, 2, 3]) / [4, 5, 6],
        stretched(40, 80),
    ),
    "detection without a mean": (
        detection("{type: Resize, target_size: 48, keep_ratio: false}", "{type: NormalizeImage, norm_type: none}"),
        lambda pixels: pixels / 255,
        stretched(48, 48),
    ),
    "old detection, bgr after the mean": (
        detection(
            "{type: Resize, target_size: 48, max_size: 0, use_cv2: true, interp: 1, image_shape: [48, 48]}",
            "{type: Normalize, mean: [10, 20, 30], std: [1, 2, 3], is_scale: false, is_channel_first: false}",
            "{type: Permute, to_bgr: true, channel_first: true}",
        ),
        lambda pixels: ((pixels - [10, 20, 30]) / [1, 2, 3])[..., ::-1],
        stretched(48, 48),
    ),
    "seg width first": (
        "Deploy: {transforms: [{type: Resize, target_size: [78, 40], size_divisor: 8}, {type: Normalize}]}",
        lambda pixels: pixels / 127.5 - 1,
        stretched(40, 80),
    ),
    "paddlex 1 width first, bgr": (
        paddlex(
            "1.3.11",
            "{Resize: {target_size: [80, 40], interp: LINEAR}}",
            "{Normalize: {mean: [0.1, 0.2, 0.3], std: [1, 2, 3], min_val: [0, 5, 9], max_val: [255, 105, 59]}}",
            "{ResizeByShort: {short_size: 40, max_size: 80}}",
            "{Padding: {target_size: [80, 40], im_padding_value: [0, 0, 0]}}",
            rest="TransformsMode: BGR",
        ),
        lambda pixels: ((pixels[..., ::-1] - [0, 5, 9]) / [255, 100, 50] - [0.1, 0.2, 0.3]) / [1, 2, 3],
        stretched(40, 80),
    ),
    "paddlex 2 height first": (
        paddlex("2.1.0", "{Resize: {target_size: !!python/tuple [40, 80], keep_ratio: false}}"),
        lambda pixels: pixels,
        stretched(40, 80),
    ),
    "paddlex crop": (
        paddlex("2.0.0", "{ResizeByShort: {short_size: 64, max_size: -1}}", "{CenterCrop: {crop_size: 56}}"),
        lambda pixels: pixels,
        OPENCV_CROP,
    ),
}


@pytest.mark.parametrize("case", EXACT)
def test_steps_taken_without_a_note_give_the_toolkits_pixels_within_one_level(read, case):
    text, normalize, pixels = EXACT[case]
    description = read(text)
    expected = normalize(pixels.astype(float))
    one_level = np.abs(normalize(pixels + 1.001) - expected)
    assert description.notes == ()
    assert (np.abs(prepare(description) - expected) <= one_level).all()


@pytest.mark.parametrize(("code", "name"), [(2, "bicubic"), (3, "area"), (4, "lanczos")])
def test_other_interpolations_of_opencv_are_near_and_noted(read, code, name):
    description = read(detection(f"{{type: Resize, target_size: [320, 320], keep_ratio: false, interp: {code}}}"))
    assert f"OpenCV's {name}" in description.notes[0]
    assert np.abs(prepare(description) - stretched(320, 320, code)).mean() < 2


@pytest.mark.parametrize(
    ("text", "size", "resize", "words"),
    [
        (
            detection("{type: Resize, target_size: [64, 96]}", "{type: Pad, size: [64, 96]}"),
            (64, 96),
            "letterbox",
            "grey",
        ),
        (
            detection("{type: Resize, target_size: [800, 1333], keep_ratio: true}", "{type: PadStride, stride: 32}"),
            (800, 1344),
            "letterbox",
            "grey in 800x1344",
        ),
        (clas("{ResizeImage: {size: 64, interpolation: nearest}}"), (64, 64), "stretch", "OpenCV's nearest"),
        (clas("{RecResizeImg: {image_shape: [3, 48, 320]}}"), (48, 320), "letterbox", "pads in its own way"),
        (clas("{ResizeImage: {size: 64}}", CROP), (56, 56), "crop", "resizes to 64x64 and then crops"),
        ("Deploy: {transforms: [{type: Normalize}]}", None, "stretch", "keeps each picture's size"),
        (clas("{ResizeImage: {size: 64}}", "{Sharpen: null}"), (64, 64), "stretch", "without Sharpen"),
        (clas("{ResizeImage: {size: 64, blur: 2}}"), (64, 64), "stretch", "ResizeImage has blur"),
        (clas("{ResizeImage: {size: 64}}", after="name: DBPostProcess"), (64, 64), "stretch", "DBPostProcess is not"),
    ],
)
def test_what_we_do_otherwise_is_noted(read, text, size, resize, words):
    description = read(text)
    assert (description.input_size, description.preprocessing.resize) == (size, resize)
    assert words in " ".join(description.notes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (clas("{NormalizeImage: {scale: \"open('ran', 'w')\"}}"), "is not a number"),
        (clas("{NormalizeImage: {scale: 1/0}}"), "is not a number"),
        (clas("{NormalizeImage: {std: [0, 0, 0]}}"), "std"),
        (clas("{ResizeImage: {size: [1, 2, 3]}}"), "ResizeImage"),
        (clas("{ResizeImage: {size: -5}}"), "no size for a picture"),
        (clas("{ResizeImage: {resize_short: 32}}", CROP), "crops 56x56 out of 32x32"),
        (clas("{ResizeImage: {size: 8, interpolation: random}}"), "no fixed interpolation"),
        (detection("{type: Resize}"), "lacks target_size"),
        ("Preprocess: 3", "its steps"),
        ("PreProcess: [", "Correct the YAML"),
        ("```yaml\nPreProcess: {}\n```", "Correct the YAML"),
        (clas("{ResizeImage: {resize_short: '64'}}"), "expected a whole number"),
        ("PreProcess:\n\ttransform_ops: []", "Correct the YAML"),
        ("", "it is empty"),
    ],
)
def test_a_faulty_file_gives_a_note_and_no_preprocessing(read, text, words):
    description = read(text)
    assert description.preprocessing is None
    assert words in description.notes[0] and "inference.yml" in description.notes[0]


def test_python_tags_are_data(read, tmp_path):
    description = read(paddlex("2.1.0", rest=f"metric: !!python/object/apply:os.mkdir ['{tmp_path}/ran']"))
    assert (description.labels, description.task) == (("a", "b"), Classification())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("after", "task", "labels", "is_noted"),
    [
        ("Topk: {topk: 1, label_list: [a, 2]}", Classification(), ("a", "2"), False),
        ("main_indicator: Topk, SavePreLabel: {save_dir: x}, Topk: {topk: 1}", Classification(), (), False),
        ("MultiLabelThreshOutput: {threshold: 0.5, label_list: [a, b]}", MultiLabel(), ("a", "b"), False),
        ("MultiLabelThreshOutput: {threshold: 0.8}", MultiLabel(), (), True),
        ("ThreshOutput: {threshold: 0.9, label_0: nobody, label_1: one}", Classification(), ("nobody", "one"), True),
        ("NormalizeFeatures: null", Embedding(), (), True),
    ],
)
def test_post_processing_tells_the_task(read, after, task, labels, is_noted):
    description = read(clas("{ResizeImage: {size: 8}}", after=after))
    assert (description.task, description.labels, bool(description.notes)) == (task, labels, is_noted)


@pytest.mark.parametrize("name", ["no", "null", "1.10"])
def test_a_label_that_yaml_does_not_read_as_text_must_be_quoted(read, name):
    text = clas("{ResizeImage: {size: 8}}", after="Topk: {label_list: [cat, NAME]}")
    description = read(text.replace("NAME", name))
    assert description.labels == () and "Quote any" in description.notes[0]
    assert read(text.replace("NAME", f"'{name}'")).labels == ("cat", name)


def test_a_class_id_map_is_read_only_inside_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "names.txt").write_text("0 outside\n")
    for written in ("../names.txt", tmp_path / "names.txt"):
        after = f"Topk: {{class_id_map_file: '{written}'}}"
        (folder / "inference_cls.yaml").write_text(clas("{ResizeImage: {size: 8}}", after=after))
        description = describe(folder)
        assert description.labels == () and "not in the model's folder" in description.notes[0]
    (folder / "names.txt").write_text("1 great white shark\n0 tench, Tinca tinca\n")
    assert describe(folder).labels == ("tench, Tinca tinca", "great white shark")


def test_the_exported_name_counts_first_and_two_others_are_ambiguous(read):
    assert read("lr: 0.1", "train.yaml").notes == ()
    assert read(clas("{ResizeImage: {size: 8}}"), "a.yaml").input_size == (8, 8)
    assert "different models" in read(clas("{ResizeImage: {size: 9}}"), "b.yaml").notes[0]
    assert read(clas("{ResizeImage: {size: 10}}")).input_size == (10, 10)


@pytest.mark.parametrize(
    ("name", "size", "mean", "num_labels"),
    [
        ("pplcnet_x0_25_textline", (80, 160), 0.485, 2),
        ("humanseg_v1_lite", (192, 192), 0.5, 0),
        ("ppyolo_tiny_trash", (320, 320), 0.485, 80),
    ],
)
def test_real_files(data, name, size, mean, num_labels):
    description = describe(data / "models/paddle" / name)
    assert (description.input_size, description.preprocessing.mean[0]) == (size, mean)
    assert len(description.labels) == num_labels


def test_a_program_gets_its_yaml_and_a_wrong_label_count_gives_a_note(data, tmp_path, caplog):
    folder = shutil.copytree(
        data / "models/paddle/pplcnet_x0_25_textline", tmp_path / "m", copy_function=shutil.copyfile
    )
    spec = zoo.describe(folder)
    assert (spec.labels, spec.input_size) == (("0_degree", "180_degree"), (80, 160))
    assert spec.preprocessing.std == tuple(STD)
    with (folder / "inference.yml").open("a") as file:
        file.write("\n    - 90_degree\n")
    assert zoo.describe(zoo.load(folder, backend="paddle")).labels == ()
    assert "2 classes but 3 labels" in caplog.text


def test_a_size_or_task_that_contradicts_the_program_gives_a_note(data, tmp_path):
    for suffix in ("pdmodel", "pdiparams"):
        shutil.copyfile(data / f"models/paddle/ppyolo_tiny_trash/model.{suffix}", tmp_path / f"model.{suffix}")
    (tmp_path / "inference.yml").write_text(clas("{ResizeImage: {size: 64}}"))
    lifted = read_file(tmp_path / "model.pdmodel").foreign.lift()
    assert lifted.spec.input_size == (320, 320)
    assert "not the 64x64" in " ".join(lifted.notes) and "described as a classifier" in " ".join(lifted.notes)
